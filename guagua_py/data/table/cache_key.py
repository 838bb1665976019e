"""What a parsed shard depends on: its files as they are now, the read settings, and the reader's own code."""

import hashlib
import os
import time
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from importlib.resources import files

import numpy as np
import pyarrow as pa

from guagua_py.config.job import Job
from guagua_py.data.columns.layout import Layout
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.splits import Split
from guagua_py.storage import remote

# Any other input key is part of a shard's key, so one that is added later cannot be forgotten.
_USED_AFTER_PARSING = (
    *("paths", "test_paths", "validation_paths", "test_fraction", "validation_fraction", "sample"),
    *("positive", "classes", "max_categories", "standardize", "record_scale", "shard_bytes", "combine_files"),
)
_SAMPLE_BYTES = 4096
_FINE_CLOCK_NS, _COARSE_CLOCK_NS = 20_000_000, 2_000_000_000


def cache_key(splits: Sequence[Split], layout: Layout, block_rows: int, job: Job) -> str | None:
    """None where a change to a file could go unnoticed."""
    try:
        identities = [_identity(file) for file in dict.fromkeys(split.file for split in splits)]
        with splits[0].file.open() as stream:  # which also shows that the user may still read it
            stream.seek(splits[0].start)
            sample = stream.read(_SAMPLE_BYTES)
    except OSError:
        return None  # the reader says what is wrong
    if None in identities:
        return None
    settings = {key: value for key, value in asdict(job.input).items() if key not in _USED_AFTER_PARSING}
    columns = layout.columns, layout.format, layout.notation, layout.dialect, layout.carried, layout.tested
    ranges = [(split.file, split.start, split.end) for split in splits]
    facts = _reader_version(), settings, job.model.dtype, columns, block_rows, ranges, identities
    return hashlib.sha256(ascii(facts).encode() + sample).hexdigest()


def _identity(file: InputFile) -> tuple[int, ...] | None:
    """A tool can set a local file's time of modification back, but not its time of change."""
    if remote.is_remote(file.uri):
        identity: tuple[int, ...] = (file.modified_ns,)
    else:
        found = os.stat(file.uri)
        identity = (found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_ino)
    # A second write within the same tick of the file system's clock would leave the same time.
    tick = _FINE_CLOCK_NS if identity[0] % 1_000_000_000 else _COARSE_CLOCK_NS
    return identity if identity[0] and abs(time.time_ns() - identity[0]) > tick else None


@cache
def _reader_version() -> str:
    """It stands for a format version: no release reads an entry that other code wrote."""
    digest = hashlib.sha256(f"{pa.__version__} {np.__version__}".encode())
    for module in sorted(files(__package__).iterdir(), key=lambda module: module.name):
        if module.name.endswith((".py", ".so")):
            digest.update(module.read_bytes())
    return digest.hexdigest()
