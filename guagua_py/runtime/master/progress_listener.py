"""A master tells its progress to a listener, such as the command's progress bars."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any


class ProgressListener:
    """This listener shows nothing. A display overrides the methods that it needs."""

    def listening(self, join_file: Path, workers: int, is_mirrored: bool) -> None:
        """Hear that workers can join. `is_mirrored` means that the output folder is remote."""

    def loading(self, read_bytes: int, total_bytes: int) -> None:
        """Hear how much of the input the workers have read."""

    def iterated(self, metrics: Mapping[str, Any], iterations: int) -> None:
        """Hear an iteration's line of metrics.jsonl, and how many iterations the job will have."""
