"""This is the command `check`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from guagua_py.cli import exits
from guagua_py.cli.options import job_options, read_job, workers_option

if TYPE_CHECKING:
    pass


@click.command()
@job_options
@workers_option
def check(**options: Any) -> None:
    """Show the resolved job, its columns, shards and memory need, without training.

    `guagua check jar …` prints the native job that one of Guagua's command lines means.
    """
    from guagua_py.check import forecast
    from guagua_py.cli.check_text import forecast_text

    exits.show_logs()
    job = read_job(**options)
    click.echo(forecast_text(job, forecast(job)))
