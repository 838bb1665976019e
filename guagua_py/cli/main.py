"""The `guagua` command. Each subcommand imports what it needs, as start-up time is paid by every job."""

import os
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from guagua_py.cli import exits
from guagua_py.cli.options import definitions_option, job_options, output_options, read_job, workers_option

_STARTED_AT = time.time()

_attached_option = click.option("--attached", is_flag=True, hidden=True)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="guagua-py", prog_name="guagua")
def guagua() -> None:
    """Train models on files too big for one process, with a master and workers."""


@guagua.command()
@job_options
@output_options
@workers_option
@click.option("--launcher", metavar="NAME", help="Where workers start: local.")
def run(overwrite: bool, **options: Any) -> None:
    """Start a master and workers, and train."""
    from guagua_py.launch.local import supervise

    flags = ["--started-at", repr(_STARTED_AT), *(["--overwrite"] if overwrite else [])]
    sys.exit(supervise(read_job(**options), flags))


@guagua.command()
@job_options
@output_options
@workers_option
@click.option("--listen", metavar="HOST:PORT", help="Take workers from other hosts, over TLS.")
@click.option("--private-dir", type=Path, hidden=True)
@click.option("--started-at", type=float, default=_STARTED_AT, hidden=True)
@_attached_option
def master(
    listen: str | None,
    overwrite: bool,
    private_dir: Path | None,
    started_at: float,
    attached: bool,
    **options: Any,
) -> None:
    """Run the master alone. It writes DIR/join.json, and starts once N workers have joined."""
    with exits.attached_master(private_dir) if attached and private_dir else nullcontext():
        from guagua_py.cli.progress import display
        from guagua_py.cli.reports import outcome_text
        from guagua_py.launch.local import private_folder, worker_count
        from guagua_py.programs.lookup import find_program
        from guagua_py.runtime.master import Hosting, run_master

        job = read_job(**options)
        with (
            nullcontext(private_dir) if private_dir else private_folder() as folder,
            display(not attached) as shown,
        ):
            hosting = Hosting(folder, worker_count(job), listen, overwrite, shown, started_at)
            finished = run_master(find_program(job.program), job, hosting)
        click.echo(outcome_text(finished.summary, finished.output))


@guagua.command()
@click.option("--join", "join_file", required=True, type=Path, metavar="FILE", help="The master's join.json.")
@click.option("--threads", type=click.IntRange(1, 1024), metavar="N", help="Shards to compute at once.")
@click.option(
    "--timeout",
    type=click.FloatRange(0),
    default=60,
    metavar="SECONDS",
    show_default=True,
    help="How long to try to reach the master.",
)
@_attached_option
def worker(join_file: Path, threads: int | None, timeout: float, attached: bool) -> None:
    """Run one worker, until its master's job ends."""
    with exits.worker_exit(attached):
        from guagua_py.errors import JobError
        from guagua_py.runtime.worker import run_worker

        failure = run_worker(join_file, threads, float("inf") if attached else timeout)
        if failure and not attached:
            raise JobError(f"the job failed: {failure}")


@guagua.command()
@job_options
@workers_option
def check(**options: Any) -> None:
    """Show the resolved job, its columns, shards and memory need, without training."""
    from guagua_py.check import forecast
    from guagua_py.cli.reports import forecast_text

    job = read_job(**options)
    click.echo(forecast_text(job, forecast(job)))


@guagua.command()
@click.argument("model", type=Path)
@click.option(
    "-i", "--input", "paths", multiple=True, required=True, metavar="PATH", help="A file, folder or glob."
)
@click.option(
    "-o", "--output", default="-", metavar="FILE", help="The CSV file to write; by default, standard output."
)
@definitions_option
def predict(model: Path, paths: tuple[str, ...], output: str, definitions: tuple[str, ...]) -> None:
    """Score files with MODEL, an output folder or its model file: one line per row, in order."""
    from guagua_py.model.model import load_model
    from guagua_py.model.predict import predict_files

    exits.show_logs()
    loaded = load_model(model)
    job = read_job(
        paths=paths, definitions=definitions, defaults={"input.missing": loaded.schema.missing_words}
    )
    rows = predict_files(loaded, job.input, None if output == "-" else Path(output))
    click.echo(f"scored {rows:,} rows", err=True)


def main() -> None:
    # gRPC logs each refused handshake by itself; we say what matters in our own words.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if not sys.flags.safe_path:
        sys.path.append(os.getcwd())  # for a program named as module:Class
    exits.interrupt_on_signals()
    with exits.exit_status():
        guagua(prog_name="guagua", standalone_mode=False)
