"""The command `check` shows what a job would do."""

from typing import Any

import click

from guagua_py.cli.notices import show_logs
from guagua_py.cli.options import job_options, read_job, workers_option


@click.command()
@job_options
@workers_option
@click.option("--all", "all_keys", is_flag=True, help="Show every key, not just those that you changed.")
def check(all_keys: bool, **options: Any) -> None:
    """Show a job's columns, settings, shards and memory need, without training.

    `guagua check jar …` prints the native job that one of Guagua's command lines means.
    """
    from guagua_py.check import forecast
    from guagua_py.cli.check_text import forecast_text

    show_logs()
    job = read_job(**options)
    found = forecast(job)
    click.echo(forecast_text(job, found, all_keys))
    if found.error:
        raise found.error
