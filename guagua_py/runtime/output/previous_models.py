"""A job that runs again may give another model, because its input or its code has changed. Both are kept.

The earlier model waits in a hidden file until the new one is there to compare with. So a master that is
restarted in between finds it too.
"""

import filecmp
import logging
import shutil
from pathlib import Path

from guagua_py import filenames as names
from guagua_py.storage import store_for
from guagua_py.storage.atomic import whole_file, writing

log = logging.getLogger(__name__)


def set_aside(folder: Path, address: str) -> None:
    """Copy the model from the output folder at `address`, whose local copy is `folder`."""
    replaced = folder / names.REPLACED_MODEL_FILE
    if replaced.exists() or not (folder / names.MODEL_FILE).exists():
        return
    with whole_file(replaced) as copy, store_for(address).open(f"{address}/{names.MODEL_FILE}") as model:
        shutil.copyfileobj(model, copy)


def keep_if_different(folder: Path, address: str) -> None:
    """Give the model that was set aside a name beside the new one, unless the two are the same."""
    replaced = folder / names.REPLACED_MODEL_FILE
    if not replaced.exists():
        return
    with writing(folder):
        if filecmp.cmp(replaced, folder / names.MODEL_FILE, shallow=False):
            replaced.unlink()
            return
        numbers = (names.previous_model_number(path.name) or 0 for path in folder.iterdir())
        name = names.previous_model_file(max(numbers) + 1)
        replaced.rename(folder / name)
    log.warning(f"this run gave another model than the last one did, which is kept as {address}/{name}")
