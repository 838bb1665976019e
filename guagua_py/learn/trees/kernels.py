"""`kernel` is the C code where it was built, unless GUAGUA_KERNEL asks for NumPy."""

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from guagua_py.arrays import Array

COMPILED = find_spec(f"{__package__}._kernel") is not None
USES_C = COMPILED and os.environ.get("GUAGUA_KERNEL", "").strip().lower() != "numpy"

if TYPE_CHECKING or USES_C:
    from guagua_py.learn.trees import _kernel as kernel
else:
    from guagua_py.learn.trees import numpy_kernel as kernel

__all__ = ["COMPILED", "USES_C", "exp", "kernel", "log"]


def exp(values: Array) -> Array:
    """Return the powers of e. Unlike NumPy's, their last bits are the same on every host."""
    out = np.empty(values.shape)
    kernel.exp(np.ascontiguousarray(values, np.float64), out)
    return out


def log(values: Array) -> Array:
    """Return the natural logarithms, with the same bits on every host. That of 0 is about -690."""
    out = np.empty(values.shape)
    kernel.log(np.ascontiguousarray(values, np.float64), out)
    return out
