"""A schedule gives each iteration its share of the learning rate."""

import math

_TERMS = 12


def cosine_share(done: int, horizon: int) -> float:
    """Return (1 + cos(π done / horizon)) / 2. From the horizon on, the last share before it stays."""
    angle = math.pi / 2 * (horizon - min(done, horizon - 1)) / horizon
    # This is the series of the sine, as the last bits of math.sin depend on the C library.
    sine = 1.0
    for n in range(2 * _TERMS, 0, -2):
        sine = 1 - sine * angle * angle / (n * (n + 1))
    sine *= angle
    return sine * sine if done else 1.0
