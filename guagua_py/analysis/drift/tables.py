"""`gg.drift` measures drift from Python, and returns the figures as Arrow tables."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from guagua_py.analysis.drift.figures import Comparison, Drift, all_columns, row_count
from guagua_py.analysis.drift.measuring import measure_drift
from guagua_py.api import read_call
from guagua_py.compat.keys import translate_keys
from guagua_py.config.job import ColumnName, Job
from guagua_py.config.resolve import resolve
from guagua_py.config.sources import Setting, from_mapping
from guagua_py.models.loading import load_model
from guagua_py.models.predictor import Predictor
from guagua_py.scoring.reading_defaults import reading_defaults
from guagua_py.storage.system_errors import system_errors_as_ours

_ORIGIN = "drift()"
_TEXT, _COUNT, _NUMBER = pa.string(), pa.int64(), pa.float64()
_PLACE = {"group": _TEXT, "column": _TEXT, "is_score": pa.bool_()}
_PSI = pa.schema({**_PLACE, "rows": _COUNT, "psi": _NUMBER, "above_limit": pa.bool_()})
_BINS = pa.schema(
    {
        **_PLACE,
        **dict.fromkeys(["bin", "kind"], _TEXT),
        **dict.fromkeys(["above", "up_to"], _NUMBER),
        **dict.fromkeys(["reference_rows", "rows"], _COUNT),
        **dict.fromkeys(["reference_share", "share"], _NUMBER),
    }
)


@dataclass(frozen=True)
class DriftResult:
    psi: pa.Table
    """It has a row for the score and for each column: first for all rows, and then for each group."""
    bins: pa.Table
    """It has a row for each bin of those."""
    summary: Drift
    """This is what `guagua drift --json` prints."""

    @property
    def passed(self) -> bool:
        """It is false if a PSI is above `max_psi`."""
        return not self.summary["above_limit"]


def drift(
    model: Any,
    data: Any,
    /,
    *,
    by: ColumnName | None = None,
    reference: Any = None,
    max_psi: float | None = None,
    exempt: Sequence[str] = (),
    program: Any = None,
    **settings: Any,
) -> DriftResult:
    """Compare rows with a model's training rows: `drift("out", frame, by="applied")`.

    The model is a `Predictor` or a path. `data` and `reference` are tables or paths. Keys are as for `run`.
    """
    keys = translate_keys(list(from_mapping(settings, _ORIGIN)))
    with system_errors_as_ours(), ExitStack() as tables:
        path = None if isinstance(model, Predictor) else os.fspath(model)
        predictor = model if path is None else load_model(path, program)
        job = tables.enter_context(_job_on(data, keys, predictor, path))
        reference_job = None
        if reference is not None:
            unfiltered = [setting for setting in keys if setting.key != "input.where"]
            reference_job = tables.enter_context(_job_on(reference, unfiltered, predictor, path))
        names = [exempt] if isinstance(exempt, str) else exempt
        return _as_tables(measure_drift(predictor, job, reference_job, by, max_psi, names))


@contextmanager
def _job_on(rows: Any, keys: list[Setting], model: Predictor, model_path: str | None) -> Iterator[Job]:
    """The model's way of reading cells is the default. A table is kept as files while the context lasts."""
    items = rows if isinstance(rows, list | tuple) else [rows]
    are_paths = all(isinstance(item, str | os.PathLike) for item in items)
    paths: Mapping[str, Any] = {"input.paths": items} if are_paths else {}
    with read_call(None, paths, None if are_paths else rows, None, None) as call:
        given = [*keys, Setting("input.paths", call.job.input.paths, _ORIGIN)]
        defaults = {}
        if model.reads_tables:
            defaults = reading_defaults(model_path, model.schema, resolve(given).input, selects_rows=True)
        yield resolve([*from_mapping(defaults, "the model"), *given])


def _as_tables(found: Drift) -> DriftResult:
    above_limit = {(excess["group"], excess["column"]) for excess in found["above_limit"]}
    comparisons: list[tuple[str | None, Comparison]] = [(None, found), *found["groups"].items()]
    psi_rows = []
    bin_rows = []
    for group, comparison in comparisons:
        for name, column in all_columns(comparison):
            place = {"group": group, "column": "score" if name is None else name, "is_score": name is None}
            figures = {
                "rows": row_count(column),
                "psi": column["psi"],
                "above_limit": (group, name) in above_limit,
            }
            psi_rows.append(place | figures)
            bin_rows += [{**place, **each} for each in column["bins"]]
    return DriftResult(pa.Table.from_pylist(psi_rows, _PSI), pa.Table.from_pylist(bin_rows, _BINS), found)
