"""`gg.stats` profiles a table from Python, and returns the figures as Arrow tables."""

import os
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from guagua_py.analysis.stats.display.page import save_profile
from guagua_py.analysis.stats.figures import Profile
from guagua_py.analysis.stats.program import DEFAULT_BINS, profile
from guagua_py.api import read_call
from guagua_py.config.job import ColumnName
from guagua_py.storage.system_errors import system_errors_as_ours

_TEXT, _COUNT, _NUMBER = pa.string(), pa.int64(), pa.float64()
_COLUMNS = pa.schema(
    {
        **dict.fromkeys(["column", "role", "kind"], _TEXT),
        "missing": _NUMBER,
        "distinct": _COUNT,
        **dict.fromkeys(["mean", "std", "iv", "ks", "r2", "psi"], _NUMBER),
        "correlate": _TEXT,
        "correlation": _NUMBER,
        "warnings": pa.list_(_TEXT),
    }
)
_BINS = pa.schema(
    {
        **dict.fromkeys(["column", "bin", "kind"], _TEXT),
        **dict.fromkeys(["rows", "positives"], _COUNT),
        **dict.fromkeys(["weight", "positive_weight", "share", "event_rate", "woe", "mean_label"], _NUMBER),
        "class_shares": pa.list_(_NUMBER),
    }
)
_STABILITY = pa.schema({"column": _TEXT, "group": _TEXT, "rows": _COUNT, "psi": _NUMBER})


@dataclass(frozen=True)
class StatsResult:
    columns: pa.Table
    """It has a row for each column of the input."""
    bins: pa.Table
    """It has a row for each bin of each column."""
    stability: pa.Table
    """Under `by`, it has the PSI of each column in each group."""
    summary: Profile
    """This is the content of stats.json, which also has the quantiles and the bins' bounds."""


def stats(
    job: Any = None,
    /,
    *,
    data: Any = None,
    by: ColumnName | None = None,
    bins: int = DEFAULT_BINS,
    output: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> StatsResult:
    """Profile the columns of a table, or of a job's input: `stats(frame, input={"label": "churn"})`.

    It takes a job file, a table and keys as `run` does. `output` is a folder for stats.json and stats.html.
    """
    with system_errors_as_ours(), read_call(job, settings, data, None, None) as call:
        found = profile(call.job, by, bins)
        if output is not None:
            save_profile(found, os.fspath(output))
    columns = found["columns"].items()
    bin_rows = [{"column": name, **each} for name, column in columns for each in column["bins"]]
    psi_rows = [
        {"column": name, "group": group, "rows": found["groups"][group]["rows"], "psi": psi}
        for name, column in columns
        for group, psi in (column["psi_by_group"] or {}).items()
    ]
    return StatsResult(
        columns=pa.Table.from_pylist([{"column": name, **column} for name, column in columns], _COLUMNS),
        bins=pa.Table.from_pylist(bin_rows, _BINS),
        stability=pa.Table.from_pylist(psi_rows, _STABILITY),
        summary=found,
    )
