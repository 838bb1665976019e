"""Shows a job's progress on standard error: bars on a terminal, plain lines elsewhere."""

import logging
import shlex
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from guagua_py.cli.exits import show_logs
from guagua_py.cli.text import figures
from guagua_py.config.sizes import format_size
from guagua_py.runtime.master.progress_listener import ProgressListener

_LINE_EVERY_S = 2.0


@contextmanager
def display(invite_workers: bool) -> Iterator[ProgressListener]:
    if not sys.stderr.isatty():
        show_logs()
        yield _Lines(invite_workers)
        return
    bars = _Bars(invite_workers)
    show_logs(_Notices(bars))
    with bars.progress:
        yield bars


class _Lines(ProgressListener):
    def __init__(self, invite_workers: bool) -> None:
        self._invite_workers = invite_workers
        self._last_line_s = time.monotonic()

    def say(self, text: str) -> None:
        self._last_line_s = time.monotonic()
        print(text, file=sys.stderr, flush=True)

    def listening(self, join_file: Path, workers: int, is_mirrored: bool) -> None:
        if is_mirrored:
            self.say(f"live metrics and logs are in {join_file.parent}")
        if self._invite_workers:
            self.say(f"waiting for {workers} of: guagua worker --join {shlex.quote(str(join_file))}")

    def loading(self, read_bytes: int, total_bytes: int) -> None:
        if read_bytes == total_bytes or self._is_due():
            self.say(f"read {_share(read_bytes, total_bytes)}")

    def iterated(self, metrics: Mapping[str, Any], iterations: int) -> None:
        number = metrics["iteration"]
        if number in (1, iterations) or number % max(1, iterations // 10) == 0 or self._is_due():
            self.say(f"iteration {number}/{iterations}  {figures(metrics)}".rstrip())

    def _is_due(self) -> bool:
        return time.monotonic() - self._last_line_s >= _LINE_EVERY_S


class _Bars(_Lines):
    def __init__(self, invite_workers: bool) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

        super().__init__(invite_workers)
        self.progress = Progress(
            TextColumn("{task.description}"),
            BarColumn(bar_width=18),
            TimeRemainingColumn(compact=True, elapsed_when_finished=True),
            TextColumn("{task.fields[detail]}", markup=False),
            console=Console(stderr=True),
            redirect_stdout=False,
            refresh_per_second=5,
        )
        self._reading = self.progress.add_task("read", total=None, detail="waiting for workers")
        self._training = self.progress.add_task("train", start=False, visible=False, detail="")

    def say(self, text: str) -> None:
        self.progress.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def loading(self, read_bytes: int, total_bytes: int) -> None:
        detail = _share(read_bytes, total_bytes)
        self.progress.update(self._reading, completed=read_bytes, total=total_bytes, detail=detail)

    def iterated(self, metrics: Mapping[str, Any], iterations: int) -> None:
        number = metrics["iteration"]
        self.progress.start_task(self._training)
        detail = f"{number}/{iterations}  {figures(metrics)}"
        self.progress.update(self._training, completed=number, total=iterations, visible=True, detail=detail)


class _Notices(logging.Handler):
    def __init__(self, bars: _Bars) -> None:
        super().__init__()
        self._bars = bars

    def emit(self, record: logging.LogRecord) -> None:
        self._bars.say(self.format(record))


def _share(read_bytes: int, total_bytes: int) -> str:
    return f"{format_size(read_bytes)} of {format_size(total_bytes)}"
