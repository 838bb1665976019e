"""A job's summary names the columns that `select.top` kept, and a regression's strongest terms."""

from collections.abc import Iterator, Mapping
from typing import Any

from guagua_py.cli.text import aligned, counted
from guagua_py.errors import listing, quoted
from guagua_py.filenames import COEFFICIENTS_FILE
from guagua_py.runtime.output.summary import JobSummary


def selection_rows(summary: JobSummary) -> Iterator[tuple[str, str]]:
    selection = _entry(summary, "selection", {"top", "kept", "dropped"})
    for kind in ("kept", "dropped"):
        if selection and (names := selection[kind]):
            shown = listing(quoted(name, 24) for name in names)
            yield f"{kind} {counted(len(names), 'column')}", shown


def coefficient_rows(summary: JobSummary) -> Iterator[tuple[str, str]]:
    table = _entry(summary, "coefficients", {"lines", "count", "notes"})
    if not table:
        return
    yield "coefficients", f"the strongest of the {table['count']:,} in {COEFFICIENTS_FILE}"
    for text in aligned(list(map(_cells, table["lines"]))):
        yield "", text
    for note in table["notes"]:
        if note.startswith("there are no standard errors") or "encoded input" in note:
            yield "", note


def _cells(line: Mapping[str, Any]) -> list[str]:
    term = quoted(line["term"], 40)
    if line["label"]:
        term += f" for {quoted(line['label'], 24)}"
    cells = [term, f"{line['coefficient']: .4g}"]
    if line["z"] is None:
        return [*cells, line["note"], ""]
    return [*cells, f"± {line['std_error']:.2g}", f"z {line['z']: .1f}"]


def _entry(summary: JobSummary, name: str, keys: set[str]) -> Mapping[str, Any] | None:
    """A user's program may have an entry of its own under the same name."""
    entry = summary.get(name)
    return entry if isinstance(entry, Mapping) and entry.keys() == keys else None
