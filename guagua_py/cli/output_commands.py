"""The commands `status` and `report` read a job's output folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from guagua_py.cli.notices import show_logs
from guagua_py.errors import DataError
from guagua_py.filenames import DETAILS_FILE, LEADERBOARD_FILE, STATUS_FILE, SUMMARY_FILE


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(folder: str, as_json: bool) -> None:
    """Show where the job in DIR stands, and what it waits for."""
    from guagua_py.cli.text.status import status_text
    from guagua_py.models.report.leaderboard import mark_interrupted, parse_leaderboard
    from guagua_py.runtime.output.status_reader import read_latest, read_status

    job_status = read_status(folder)
    leaderboard = parse_leaderboard(read_latest(folder, LEADERBOARD_FILE))
    if leaderboard and job_status["status"] != "running":
        mark_interrupted(leaderboard)
    if not as_json:
        with _reporting_damage(STATUS_FILE, folder):
            click.echo(status_text(job_status, folder, leaderboard))
        return
    for trial in leaderboard["trials"] if leaderboard else ():
        trial.pop("curve", None)
    click.echo(
        json.dumps({**job_status, "leaderboard": leaderboard} if leaderboard else job_status, indent=2)
    )


@click.command()
@click.argument("folder", metavar="DIR", type=Path)
def report(folder: Path) -> None:
    """Draw DIR/report.html again, also while its job runs."""
    from jinja2 import TemplateError

    from guagua_py.models.report.page import write_report

    show_logs()
    with _reporting_damage(f"{SUMMARY_FILE} or {DETAILS_FILE}", folder, TemplateError):
        click.echo(write_report(folder))


@contextmanager
def _reporting_damage(files: str, folder: Path | str, *other_errors: type[Exception]) -> Iterator[None]:
    """Report JSON that parses, but lacks an entry or has one of another type than a master writes."""
    errors: tuple[type[Exception], ...] = (LookupError, TypeError, ValueError, AttributeError, *other_errors)
    try:
        yield
    except errors as error:
        raise DataError(f"{files} in {folder} is damaged: it is not as a master writes it") from error
