"""Chooses who computes a pass: a build of the fused C kernel, or NumPy."""

import os
import platform
from dataclasses import dataclass

import numpy as np

from guagua_py.arrays import Array, aligned_empty
from guagua_py.errors import ConfigError
from guagua_py.learn.network import numpy_pass
from guagua_py.learn.network.architecture import TILE_ROWS, Network, from_tiles
from guagua_py.learn.network.dropout import Dropout

try:
    from guagua_py.learn import _fused
except ImportError:
    COMPILED = False
else:
    COMPILED = True

_UNWANTED = np.empty(0)


@dataclass(frozen=True)
class Kernel:
    name: str

    def run(
        self,
        network: Network,
        weights: Array,
        tiles: Array,
        gradient: Array | None = None,
        logits: Array | None = None,
        dropout: Dropout | None = None,
    ) -> float:
        """The weighted sum of the rows' losses. Adds its gradient to `gradient`, which is float64."""
        if self.name == "numpy":
            return numpy_pass.run(network, weights, tiles, gradient, logits, dropout)
        if weights.dtype != np.float32 or tiles.dtype != np.float32:
            raise TypeError("the C kernel computes in float32")
        return _fused.run(
            self.name,
            network.size_array,
            tiles.shape[1] - network.sizes[0] - 1,
            network.activation,
            network.head,
            network.flat_spot,
            *((dropout.threshold, dropout.seed) if dropout else (0, 0)),
            weights,
            tiles,
            _UNWANTED if gradient is None else gradient,
            _UNWANTED if logits is None else logits,
        )

    def score(self, network: Network, weights: Array, tiles: Array) -> tuple[float, Array]:
        """The summed loss, and the logits as (outputs, rows), with the last tile's filling."""
        logits = np.empty((len(tiles), network.sizes[-1], TILE_ROWS), weights.dtype)
        return self.run(network, weights, tiles, logits=logits), from_tiles(logits)

    def nearest(
        self, points: Array, centres: Array, panels: Array, weights: Array | None
    ) -> tuple[Array, ...]:
        """For `clusters.Centres`, on a build of the C kernel."""
        which, distances = np.empty(len(points), np.int32), np.empty(len(points), np.float32)
        sums, totals = np.zeros_like(centres), np.zeros(len(centres) + 1)
        if weights is None:
            weights = sums = _UNWANTED
        points, width = np.ascontiguousarray(points, np.float32), centres.shape[1]
        _fused.nearest(self.name, width, points, centres, panels, weights, sums, totals, which, distances)
        return which, distances, sums, totals

    @property
    def fingerprint(self) -> str:
        """Equal on two hosts that compute the same bytes."""
        if self.name != "numpy":
            return "fused"
        from threadpoolctl import threadpool_info

        libraries = sorted(
            f"{library['internal_api']} {library['version']} {library.get('architecture', '')}".strip()
            for library in threadpool_info()
            if library["user_api"] == "blas"
        )
        return ", ".join([f"numpy {np.__version__} {platform.machine()}", *libraries])


def gather(blocks: list[Array], block_rows: int, positions: Array) -> Array:
    """Tiles of the float32 rows at these positions. Every block but the last is full."""
    width = blocks[0].shape[1]
    tiles = aligned_empty((-(-len(positions) // TILE_ROWS), width, TILE_ROWS), np.float32)
    _fused.gather(blocks, block_rows, width, np.ascontiguousarray(positions, np.int64), tiles)
    return tiles


def sparse_product(rows: tuple[Array, Array, Array], vector: Array, length: int, backward: bool) -> Array:
    """Of CSR rows in int32 and float32, or `backward` of their transpose, with a vector."""
    product = np.zeros(length, np.float32)
    _fused.sparse_product(*rows, backward, np.ascontiguousarray(vector, np.float32), product)
    return product


def available() -> list[str]:
    """Fastest first."""
    builds = [name for name in ("avx512", "avx2", "neon") if COMPILED and _fused.supports(name)]
    return [*builds, "numpy"]


def choose(dtype: str = "float32") -> Kernel:
    forced = os.environ.get("GUAGUA_KERNEL", "").strip().lower()
    if forced and forced not in available():
        raise ConfigError(f"GUAGUA_KERNEL is {forced!r}, but this host can run only {', '.join(available())}")
    return Kernel("numpy" if dtype == "float64" else forced or available()[0])


def why_only_numpy() -> str | None:
    """A notice for a host without the fused kernel."""
    if not COMPILED:
        return (
            "running on NumPy, which is slower: the C kernel was not built at installation; "
            "install gcc or clang, then reinstall guagua-py with pip's --no-cache-dir"
        )
    if available() == ["numpy"]:
        return "running on NumPy, which is slower: the C kernel needs a CPU with AVX2 or NEON"
    return None
