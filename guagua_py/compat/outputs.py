"""Interceptors that write results where and as Guagua's examples do. Their paths are in `params`."""

import os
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
from guagua_py.models.exports.encog import java_number, to_encog
from guagua_py.models.loading import load_model
from guagua_py.program import Interceptor, MasterContext
from guagua_py.runtime.output.remote_mirror import local_copy
from guagua_py.storage import remote
from guagua_py.storage.atomic import write_anywhere


def _saved_model(job: Job) -> Any:
    """A remote folder gets it only after the interceptors have run."""
    return load_model(local_copy(str(job.output)) if remote.is_remote(job.output) else str(job.output))


def _java_list(numbers: Iterable[float]) -> str:
    return f"[{', '.join(map(java_number, numbers))}]\n"


class Encog(Interceptor):
    def after_job(self, value: Any, context: MasterContext) -> None:
        write_anywhere(context.settings.params["guagua.nn.output"], to_encog(_saved_model(context.settings)))


class WeightList(Interceptor):
    def after_job(self, value: Any, context: MasterContext) -> None:
        (layer,) = _saved_model(context.settings).plain_layers()
        bias_first = np.roll(layer[0], 1).tolist()
        write_anywhere(context.settings.params["lr.model.output"], _java_list(bias_first).encode())


class Centroids(Interceptor):
    def after_job(self, value: Any, context: MasterContext) -> None:
        centres = _saved_model(context.settings).scoring_program.in_own_units(value["centres"])
        lines = "".join(map(_java_list, centres.tolist()))
        write_anywhere(context.settings.params["kmeans.centriods.output"], lines.encode())


class TaggedRows(Interceptor):
    """A file per shard, of its rows and their clusters. The master reads the input once more for it."""

    def after_job(self, value: Any, context: MasterContext) -> None:
        settings, model = context.settings.input, _saved_model(context.settings)
        files = input_files(settings)
        layout = matching_layout(files, settings, model.schema.columns, model.schema.named, ["feature"])
        folder = context.settings.params["kmeans.data.output"]
        _remove_tagged_rows(folder)
        for plan in plan_shards(files, settings.shard_bytes, combine_files=settings.combine_files):
            with tempfile.NamedTemporaryFile("w") as file:
                for batch in Reader(FileShard(plan, BlockStorage(0)), layout, settings, "float64"):
                    features = FeatureRows(model.schema, batch.features.as_type(model.dtype))
                    clusters = model.prediction_columns(features)["prediction"].tolist()
                    for row, cluster in zip(batch.features.numbers.T.tolist(), clusters, strict=True):
                        print(*map(java_number, row), cluster, sep=settings.separator, file=file)
                file.flush()
                write_anywhere(posixpath.join(folder, f"part-g-{plan.index + 1}"), Path(file.name))


def _remove_tagged_rows(folder: str) -> None:
    """An earlier job may have had more shards."""
    is_remote = remote.is_remote(folder)
    for path in (
        [entry.path for entry in remote.children(folder)] if is_remote else map(str, Path(folder).glob("*"))
    ):
        if re.fullmatch(r"part-g-\d+", posixpath.basename(path)):
            (remote.delete if is_remote else os.unlink)(path)


class Total(Interceptor):
    def after_job(self, value: Any, context: MasterContext) -> None:
        write_anywhere(context.settings.params["guagua.sum.output"], f"{value['sum']}\n".encode())
