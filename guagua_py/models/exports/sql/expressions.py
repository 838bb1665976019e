"""These expressions are alike in every dialect. They stay shallow, as engines limit the depth of nesting."""

import math
from collections.abc import Mapping, Sequence

from guagua_py.errors import DataError

_MOST_IN_A_ROW = 8


def literal(value: float) -> str:
    """Without an exponent, engines would take a number for a DECIMAL, which rounds and overflows."""
    if not math.isfinite(value):
        raise DataError(f"the model holds the number {value}, which SQL cannot; train it again")
    digits = repr(float(value)).upper()
    return digits if "E" in digits else f"{digits.removesuffix('.0')}E0"


def case(branches: Sequence[tuple[str, str]], default: str) -> str:
    if not branches:
        return default
    tests = " ".join(f"WHEN {condition} THEN {result}" for condition, result in branches)
    return f"CASE {tests} ELSE {default} END"


def clip(values: str, bound: float) -> str:
    return f"LEAST(GREATEST({values}, {literal(-bound)}), {literal(bound)})"


def total(terms: Sequence[str]) -> str:
    """A row of additions is as deep as it is long, so long ones are grouped."""
    while len(terms) > _MOST_IN_A_ROW:
        starts = range(0, len(terms), _MOST_IN_A_ROW)
        terms = [f"({total(terms[start : start + _MOST_IN_A_ROW])})" for start in starts]
    return "\n    + ".join(terms)


def steps(values: str, ends: Sequence[float], results: Sequence[str]) -> str:
    """Search by halves. Ends that are `int` are for whole numbers."""
    if len(ends) <= _MOST_IN_A_ROW:
        return case([(_is_up_to(values, end), results[n]) for n, end in enumerate(ends)], results[-1])
    middle = len(ends) // 2
    lower = steps(values, ends[:middle], results[: middle + 1])
    upper = steps(values, ends[middle + 1 :], results[middle + 1 :])
    return case([(_is_up_to(values, ends[middle]), lower)], upper)


def interpolation(values: str, knots: Sequence[float], levels: Sequence[float]) -> str:
    lines = []
    for n in range(len(knots) - 1):
        width = knots[n + 1] - knots[n] or 1.0  # no value lies between equal knots
        share = f"({values} - {literal(knots[n])}) / {literal(width)}"
        lines.append(f"{literal(levels[n])} + {share} * {literal(levels[n + 1] - levels[n])}")
    return steps(values, knots, [literal(levels[0]), *lines, literal(levels[-1])])


def lookup(numbers: str, results: Mapping[int, str], default: str) -> str:
    """Look up whole numbers from 0 on. Neighbours with the same result share a test."""
    last_of_run: dict[int, str] = {}
    previous = -1
    for number, result in sorted(results.items()):
        if number > previous + 1:
            last_of_run[number - 1] = default
        if last_of_run.get(number - 1) == result:
            del last_of_run[number - 1]
        last_of_run[number] = result
        previous = number
    return steps(numbers, list(last_of_run), [*last_of_run.values(), default])


def _is_up_to(values: str, end: float) -> str:
    return f"{values} <= {end if isinstance(end, int) else literal(end)}"
