"""A reader counts what became of each row, so that none is dropped silently."""

import logging
from collections.abc import Iterable, Sequence
from typing import TypedDict

from guagua_py.data.files.input_files import InputFile
from guagua_py.data.files.lines import Line, Place, PlaceRecord, format_places
from guagua_py.data.rows.batch import MAX_EXAMPLES, MAX_PADDED_SPELLINGS, Batch, PaddedCell, PaddedCells
from guagua_py.errors import LOUD, DataError, quoted

_LARGE_BAD_SHARE = 0.1

log = logging.getLogger(__name__)


class SkippedRow(TypedDict):
    """A skipped row is reported by its place and what is wrong with it."""

    place: PlaceRecord
    fault: str


class Finding(TypedDict):
    """Something was found in this many files, of which this is the first."""

    files: int
    first_file: str


class ReadCounts(TypedDict):
    """The counts are plain values, so they can be cached and sent to the master."""

    kept: int
    filtered: int
    """`input.where` left out this many rows."""
    skipped: int
    """This many rows were bad."""
    title_lines: int
    summary_lines: int
    first_summary_line: str
    """It has the name of the file, and the line's text."""
    blank: int
    """This many rows held only separators."""
    zeroed: int
    """`input.gaps=zero` filled in this many cells."""
    problems: list[SkippedRow]
    """These are the first few of the skipped rows."""
    padded: PaddedCells
    """An export needs these if its runtime cannot trim."""
    findings: dict[str, Finding]
    """The first few of the formats' findings are counted here, by their text."""


def empty_read_counts() -> ReadCounts:
    return ReadCounts(
        kept=0,
        filtered=0,
        skipped=0,
        title_lines=0,
        summary_lines=0,
        first_summary_line="",
        blank=0,
        zeroed=0,
        problems=[],
        padded={},
        findings={},
    )


def count_batch(counts: ReadCounts, batch: Batch) -> None:
    """Add a batch to the counts, in place."""
    counts["kept"] += batch.features.rows
    counts["filtered"] += batch.filtered
    counts["skipped"] += batch.skipped
    counts["zeroed"] += batch.zeroed
    counts["padded"] = _merge_padded(counts["padded"], batch.padded)
    examples_wanted = MAX_EXAMPLES - len(counts["problems"])
    for problem in batch.problems[:examples_wanted]:
        counts["problems"].append(SkippedRow(place=problem.place.as_value(), fault=problem.fault))


def count_summary_lines(counts: ReadCounts, lines: Sequence[Line]) -> None:
    """Add lines that stand under a table to the counts, in place."""
    if lines and not counts["summary_lines"]:
        counts["first_summary_line"] = f"{quoted(lines[0].text.decode())} in {lines[0].place.file.name}"
    counts["summary_lines"] += len(lines)


def merge_read_counts(left: ReadCounts, right: ReadCounts) -> ReadCounts:
    problems = left["problems"] + right["problems"]
    return ReadCounts(
        kept=left["kept"] + right["kept"],
        filtered=left["filtered"] + right["filtered"],
        skipped=left["skipped"] + right["skipped"],
        title_lines=left["title_lines"] + right["title_lines"],
        summary_lines=left["summary_lines"] + right["summary_lines"],
        first_summary_line=left["first_summary_line"] or right["first_summary_line"],
        blank=left["blank"] + right["blank"],
        zeroed=left["zeroed"] + right["zeroed"],
        problems=problems[:MAX_EXAMPLES],
        padded=_merge_padded(left["padded"], right["padded"]),
        findings=_merge_findings(left["findings"], right["findings"]),
    )


def count_findings(counts: ReadCounts, file: InputFile, findings: Iterable[str]) -> None:
    """Add what was found in one file to the counts, in place."""
    found = {text: Finding(files=1, first_file=file.name) for text in findings}
    counts["findings"] = _merge_findings(counts["findings"], found)


def _merge_findings(left: dict[str, Finding], right: dict[str, Finding]) -> dict[str, Finding]:
    merged = dict(left)
    for text, finding in right.items():
        if text in left:
            merged[text] = Finding(
                files=left[text]["files"] + finding["files"], first_file=left[text]["first_file"]
            )
        elif len(merged) < MAX_EXAMPLES:
            merged[text] = finding
    return merged


def _merge_padded(left: PaddedCells, right: PaddedCells) -> PaddedCells:
    merged = dict(left)
    for name, cells in right.items():
        both = dict(left.get(name, {}))
        for text, cell in cells.items():
            rows_before = both[text]["rows"] if text in both else 0
            both[text] = PaddedCell(trimmed=cell["trimmed"], rows=rows_before + cell["rows"])
        commonest = sorted(both.items(), key=lambda item: -item[1]["rows"])
        merged[name] = dict(commonest[:MAX_PADDED_SPELLINGS])
    return merged


def rows_read(counts: ReadCounts) -> int:
    """Return the count of all rows, whatever became of them."""
    return counts["kept"] + counts["skipped"] + counts["filtered"]


def bad_share(skipped: int, kept: int) -> float:
    """Rows that `input.where` leaves out do not count, as they would hide how much of the rest is lost."""
    return skipped / max(1, skipped + kept)


def loudness(share: float) -> str:
    """Return what a notice of this share of bad rows starts with."""
    return LOUD if share >= _LARGE_BAD_SHARE else ""


def describe_summary_lines(first_line: str, count: int) -> str:
    others = f", and {count - 1:,} more" if count > 1 else ""
    return f"skipped as a summary line under the table: {first_line}{others}"


def report_skipped(counts: ReadCounts, max_bad_share: float) -> list[str]:
    """Warn of the skipped rows, and return the first few, each as its place and its fault."""
    rows = counts["problems"]
    places = format_places(Place.from_value(row["place"]) for row in rows)
    examples = [f"{place}: {row['fault']}" for place, row in zip(places, rows, strict=True)]
    for text, finding in counts["findings"].items():
        others = f" (like {finding['files'] - 1:,} more)" if finding["files"] > 1 else ""
        log.warning(f"{finding['first_file']}{others} {text}")
    if counts["summary_lines"]:
        log.warning(describe_summary_lines(counts["first_summary_line"], counts["summary_lines"]))
    if counts["zeroed"]:
        log.warning(f"{counts['zeroed']:,} cells hold no number, and count as 0")
    if not examples:
        return []
    skipped = counts["skipped"]
    share = bad_share(skipped, counts["kept"])
    amount = f"{share * 100:.3g}% of {skipped + counts['kept']:,}"
    if share > max_bad_share:
        raise DataError(
            f"{skipped:,} rows are bad ({amount}), and input.max_bad_share allows {max_bad_share * 100:g}%; "
            f"the first is {examples[0]}"
        )
    if loudness(share):
        log.warning(
            f"{LOUD}skipped {skipped:,} bad rows ({amount}), so the results may be biased; "
            f"input.max_bad_share sets a limit; the first is {examples[0]}"
        )
    else:
        log.warning(f"skipped {skipped:,} bad rows; the first is {examples[0]}")
    return examples
