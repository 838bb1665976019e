"""Reads LIBSVM lines, `label index:value …`, as two columns: the label, and a list of pairs."""

import re
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from guagua_py.arrays import Array
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.lines import Chunk
from guagua_py.data.formats.delimited.dialect import first_lines
from guagua_py.data.rows.batch import Cells, Problem
from guagua_py.errors import quoted

LABEL, FEATURES = "label", "features"
MAX_INDEX = (1 << 26) - 1

_PAIR = r"[0-9]{1,18}:[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_LINE = rf"^[^\s:]+(?:[ \t]+{_PAIR})*$"
_ASIDES = r"#.*|[ \t]qid:\S*"


def recognises(file: InputFile) -> bool:
    lines = [
        text
        for line in islice(first_lines(file), 20)
        if (text := re.sub(_ASIDES, "", line.text.decode()).strip())
    ]
    return sum(
        bool(re.match(rf"[-+]?[\w.]+[ \t]+{_PAIR}(?:[ \t]+[0-9]+:|$)", line)) for line in lines
    ) * 2 > len(lines)


def first_rows(file: InputFile) -> tuple[list[str], list[list[str]], float]:
    lines = list(islice(first_lines(file), 200))
    labels = [line.text.split()[0].decode() for line in lines if not line.text.lstrip().startswith(b"#")]
    return [LABEL, FEATURES], [labels, []], lines[-1].end / len(lines) if lines else 1


def parse(chunk: Chunk) -> Cells:
    text = chunk.utf8()
    lines = pa.array(text.splitlines(), pa.binary()).cast(pa.string())
    if b"#" in text or b"qid:" in text:
        lines = pc.replace_substring_regex(lines, _ASIDES, "")
    lines = pc.ascii_trim_whitespace(lines)
    sound = np.asarray(pc.match_substring_regex(lines, _LINE))
    faulty = np.flatnonzero(~sound & np.asarray(pc.not_equal(lines, "")))
    numbers = np.flatnonzero(sound)

    tokens = pc.ascii_split_whitespace(pc.replace_substring(lines.take(numbers), ":", " "))
    pairs = pc.list_slice(tokens, 1)
    flat = pairs.flatten().cast(pa.float64()).to_numpy()
    starts = pairs.offsets.to_numpy() // 2
    beyond = (flat[0::2] > MAX_INDEX) | (np.abs(flat[1::2]) > np.finfo(np.float32).max)
    within = np.ones(len(numbers), bool)
    within[np.searchsorted(starts, np.flatnonzero(beyond), "right") - 1] = False

    features = sparse_column(starts, np.where(beyond, 0, flat[0::2]), flat[1::2])
    columns = {LABEL: pc.list_element(tokens, 0).filter(within), FEATURES: features.filter(within)}
    broken = [
        Problem(chunk.place(n), _fault(lines[n].as_py()))
        for n in sorted([*faulty.tolist(), *numbers[~within].tolist()])
    ]
    kept = numbers[within]
    return Cells(columns, len(kept), lambda row: chunk.place(int(kept[row])), broken)


def sparse_column(starts: Array, indices: Array, values: Array) -> pa.Array:
    pairs = pa.StructArray.from_arrays(
        [indices.astype(np.int32), values.astype(np.float64)], ["index", "value"]
    )
    return pa.LargeListArray.from_arrays(starts.astype(np.int64), pairs)


def sparse_parts(column: pa.Array) -> tuple[Array, Array, Array]:
    """Where each row starts, the indices and the values."""
    starts, pairs = column.offsets.to_numpy(), column.flatten()
    return starts - starts[0], pairs.field("index").to_numpy(), pairs.field("value").to_numpy()


def _fault(line: str) -> str:
    label, *pairs = line.split() or [line]
    if ":" in label:
        return "the line has no label; put one first (any will do for predict)"
    for pair in pairs:
        if not re.fullmatch(_PAIR, pair):
            return f"{quoted(pair)} is not index:value; correct it, or set input.bad_rows=skip"
    return f"an index is above {MAX_INDEX:,}, a value is too large for float32, or a space is not a plain one"
