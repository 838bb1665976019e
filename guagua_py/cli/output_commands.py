"""The commands `status` and `report` read a job's output folder."""

import json
from pathlib import Path

import click


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(folder: str, as_json: bool) -> None:
    """Show where the job in DIR stands, and what it waits for."""
    from guagua_py.cli.text.status import status_text
    from guagua_py.runtime.output.status_reader import read_status

    job_status = read_status(folder)
    click.echo(json.dumps(job_status, indent=2) if as_json else status_text(job_status, folder))


@click.command()
@click.argument("folder", metavar="DIR", type=Path)
def report(folder: Path) -> None:
    """Draw DIR/report.html again, also while its job runs."""
    from guagua_py.models.report.page import write_report

    click.echo(write_report(folder))
