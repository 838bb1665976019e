from typing import Any

from numpy.typing import NDArray

def supports(build: str, /) -> bool: ...
def run(
    build: str,
    sizes: NDArray[Any],
    targets: int,
    activation: int,
    head: int,
    flat_spot: float,
    drop_below: int,
    drop_seed: int,
    weights: NDArray[Any],
    tiles: NDArray[Any],
    gradient: NDArray[Any],
    logits: NDArray[Any],
    /,
) -> float: ...
