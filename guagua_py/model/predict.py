"""Scores files, a chunk at a time, into CSV."""

import codecs
import csv
import logging
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from guagua_py.arrays import Array
from guagua_py.config.job import Input
from guagua_py.data.atomic import whole_file
from guagua_py.data.cells import Notation
from guagua_py.data.delimited import DelimitedParser
from guagua_py.data.files import InputFile, list_files
from guagua_py.data.heading import read_heading
from guagua_py.data.layout import scoring_layout
from guagua_py.data.lines import read_chunks
from guagua_py.data.splits import whole
from guagua_py.errors import ConfigError
from guagua_py.model.model import Model

log = logging.getLogger(__name__)


def predict_files(model: Model, settings: Input, output: Path | None) -> int:
    """Writes a line per input row, in order, to `output` or else to stdout. Returns their number."""
    files = list_files(settings.paths, settings.encoding)
    if output is None:
        return _write_predictions(model, files, settings, sys.stdout)
    if output.is_dir():
        raise ConfigError(f"-o {output} is a folder; name a file")
    if output.exists() and any(output.samefile(file.uri) for file in files):
        raise ConfigError(f"-o {output} is one of the input files; name another")
    is_stream = output.exists() and not output.is_file()
    with open(output, "wb") if is_stream else whole_file(output.resolve()) as file:
        return _write_predictions(model, files, settings, codecs.getwriter("utf-8")(file))


def _write_predictions(
    model: Model, files: Sequence[InputFile], settings: Input, out: TextIO | codecs.StreamWriter
) -> int:
    names = np.array([_inert(name) for name in model.schema.classes])
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(["prediction", "score"] if model.task == "binary" else ["prediction"])
    count = 0
    for outputs in map(model.outputs, _features(model, files, settings)):
        columns = [] if model.task == "regression" else [names[model.winners(outputs)].tolist()]
        if model.task != "multiclass":
            columns.append([f"{value:.9g}" for value in outputs[0].tolist()])
        writer.writerows(zip(*columns, strict=True))
        count += outputs.shape[1]
    return count


def _features(model: Model, files: Sequence[InputFile], settings: Input) -> Iterator[Array]:
    layout = scoring_layout(files, settings, model.schema.columns, model.schema.named)
    for notice in layout.notices:
        log.warning(notice)
    for file in files:
        heading = read_heading(file, layout)
        parser = DelimitedParser(heading.layout, model.weights.dtype.name)
        for chunk in read_chunks(whole(file), heading.data_offset):
            yield parser.parse(chunk).numbers


def _inert(label: str) -> str:
    """A spreadsheet would run a label like =1+1 as a formula."""
    is_formula = (
        label.startswith(("=", "+", "-", "@")) and len(label) > 1 and not Notation(".", ()).is_number(label)
    )
    return f"'{label}" if is_formula else label
