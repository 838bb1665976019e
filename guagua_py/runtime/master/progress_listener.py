"""What a master tells a progress display."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any


class ProgressListener:
    """Shows nothing; a display overrides what it needs."""

    def listening(self, join_file: Path, workers: int, is_mirrored: bool) -> None:
        pass

    def loading(self, read_bytes: int, total_bytes: int) -> None:
        pass

    def iterated(self, metrics: Mapping[str, Any], iterations: int) -> None:
        pass
