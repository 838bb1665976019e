"""What a launcher is: it starts `guagua worker` processes somewhere, and knows nothing of training."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from guagua_py.errors import GuaguaError
from guagua_py.filenames import CLAIMED_LINK
from guagua_py.runtime.output.status import recorded_status

FUTILE_DEATHS = 8

Fail = Callable[[GuaguaError], None]


class Launcher(ABC):
    workers: int
    listen: str | None = None
    """Where the master must listen for them; None for a Unix socket."""

    @abstractmethod
    def running(self, private_dir: Path, fail: Fail) -> AbstractContextManager[object]:
        """Keeps the workers running for the master whose join file is, or will be, in `private_dir`."""

    def close(self) -> None:  # noqa: B027
        pass


class RestartLimit:
    """Any number of deaths is fine while the job gets further between them."""

    def __init__(self, most: int, how_far: Callable[[], object]) -> None:
        self._most, self._how_far = most, how_far
        self._mark, self._deaths = how_far(), 0

    def bears_another(self) -> bool:
        if (mark := self._how_far()) != self._mark:
            self._mark, self._deaths = mark, 0
        self._deaths += 1
        return self._deaths < self._most


def how_far(private_dir: Path) -> object:
    status = recorded_status(private_dir / CLAIMED_LINK)
    return status.get("round"), status.get("shards_done")


@contextmanager
def private_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="guagua-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)
