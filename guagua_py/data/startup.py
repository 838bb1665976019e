"""Spares our own processes a third of their start-up."""

import sys

import pyarrow as pa


def keep_arrow_from_importing_pandas() -> None:
    """Arrow does so on first use, only to recognise its types. Asked for a frame, it tries again."""
    if "pandas" not in sys.modules:
        sys.modules["pandas"] = None  # type: ignore[assignment]
        try:
            pa.array([0])
        finally:
            del sys.modules["pandas"]
