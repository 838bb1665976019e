"""These interceptors write results where and as Guagua's examples do. Their paths are in `params`.

Stored job files name this module and its classes, so they stay as they are.
"""

import posixpath
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from guagua_py.config.job import Job
from guagua_py.data.columns.matching import matching_layout
from guagua_py.data.files.job_files import input_files
from guagua_py.data.files.shard import FileShard
from guagua_py.data.files.splits import plan_shards
from guagua_py.data.rows.reader import Reader
from guagua_py.data.table.blocks import BlockStorage
from guagua_py.data.table.feature_rows import FeatureRows
from guagua_py.models.exports.encog import java_number
from guagua_py.models.loading import load_model
from guagua_py.program import Interceptor, MasterContext
from guagua_py.runtime.output.remote_mirror import local_copy
from guagua_py.storage import store_for


class Encog(Interceptor):
    def after_job(self, value: Any, context: MasterContext) -> None:
        _write(context.settings.params["guagua.nn.output"], _saved_model(context.settings).export("encog"))


class WeightList(Interceptor):
    def after_job(self, value: Any, context: MasterContext) -> None:
        (layer,) = _saved_model(context.settings).plain_layers()
        bias_first = np.roll(layer[0], 1).tolist()
        _write(context.settings.params["lr.model.output"], _java_list(bias_first).encode())


class Centroids(Interceptor):
    def after_job(self, value: Any, context: MasterContext) -> None:
        centres = _saved_model(context.settings).scoring_program.in_own_units(value["centres"])
        lines = "".join(map(_java_list, centres.tolist()))
        _write(context.settings.params["kmeans.centriods.output"], lines.encode())


class TaggedRows(Interceptor):
    """Each shard gets a file of its rows and their clusters. The master reads the input again for that."""

    def after_job(self, value: Any, context: MasterContext) -> None:
        settings = context.settings.input
        model = _saved_model(context.settings)
        files = input_files(settings)
        layout = matching_layout(files, settings, model.schema.columns, model.schema.named, ["feature"])
        folder = context.settings.params["kmeans.data.output"]
        _remove_tagged_rows(folder)
        for plan in plan_shards(files, settings.shard_bytes, combine_files=settings.combine_files):
            with tempfile.NamedTemporaryFile("w") as file:
                for batch in Reader(FileShard(plan, BlockStorage(0)), layout, settings, "float64"):
                    rows = FeatureRows(model.schema, batch.features.as_type(model.dtype))
                    clusters = model.prediction_columns(rows)["prediction"].tolist()
                    values = batch.features.numbers.T + [each.offset for each in layout.numeric_features]
                    for row, cluster in zip(values.tolist(), clusters, strict=True):
                        print(*map(java_number, row), cluster, sep=settings.separator, file=file)
                file.flush()
                _write(posixpath.join(folder, f"part-g-{plan.index + 1}"), Path(file.name))


class Total(Interceptor):
    def after_job(self, value: Any, context: MasterContext) -> None:
        _write(context.settings.params["guagua.sum.output"], f"{value['sum']}\n".encode())


def _saved_model(job: Job) -> Any:
    """A remote folder gets the model only after the interceptors have run."""
    output = str(job.output)
    return load_model(output if store_for(output).is_local else local_copy(output))


def _write(address: str, content: bytes | Path) -> None:
    store_for(address).write(address, content)


def _java_list(numbers: Iterable[float]) -> str:
    return f"[{', '.join(map(java_number, numbers))}]\n"


def _remove_tagged_rows(folder: str) -> None:
    """An earlier job may have had more shards."""
    store = store_for(folder)
    for entry in store.children(folder):
        if re.fullmatch(r"part-g-\d+", posixpath.basename(entry.path)):
            store.delete(entry.path)
