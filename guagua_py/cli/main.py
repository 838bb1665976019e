"""The `guagua` command. Each subcommand imports what it needs, as start-up time is paid by every job."""

import json
import os
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from guagua_py import startup
from guagua_py.cli import exits
from guagua_py.cli.check_command import check
from guagua_py.cli.options import (
    job_options,
    output_options,
    read_guaguas_job,
    read_job,
    refuse_resuming_nowhere,
    workers_option,
)
from guagua_py.cli.scoring_commands import evaluate, export, predict

_attached_option = click.option("--attached", is_flag=True, hidden=True)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="guagua-py", prog_name="guagua")
def guagua() -> None:
    """Train models on files too big for one process, with a master and workers."""


for _command in (check, predict, evaluate, export):
    guagua.add_command(_command)


@guagua.command()
@job_options
@output_options
@workers_option
@click.option("--launcher", metavar="NAME", help="Where workers start: local, ray or spark.")
def run(overwrite: bool, resume: bool, **options: Any) -> None:
    """Start a master and workers, and train. Any that dies is replaced."""
    started_at = time.time()
    with startup.importing():
        from guagua_py.launch.supervisor import supervise

        exits.show_logs()
        refuse_resuming_nowhere(resume, job := read_job(**options))
    sys.exit(supervise(job, ["--overwrite"] * overwrite + ["--resume"] * resume, started_at))


@guagua.command()
@job_options
@output_options
@workers_option
@click.option("--listen", metavar="HOST:PORT", help="Take workers from other hosts, over TLS.")
@click.option(
    "--tls-cert", type=Path, metavar="FILE", help="Your own certificate, in place of one made for the job."
)
@click.option(
    "--tls-key", type=Path, metavar="FILE", help="Its private key, unless that is in the same file."
)
@click.option("--tls-ca", type=Path, metavar="FILE", help="The authority that issued it.")
@click.option("--private-dir", type=Path, hidden=True)
@click.option("--started-at", type=float, default=time.time, hidden=True)
@_attached_option
def master(
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_ca: Path | None,
    private_dir: Path | None,
    attached: bool,
    **options: Any,
) -> None:
    """Run the master alone. It writes DIR/join.json, and starts once N workers have joined."""
    startup.run_as_batch()
    with exits.attached_master(private_dir) if attached and private_dir else nullcontext():
        with startup.importing():
            from guagua_py.cli.progress import display
            from guagua_py.cli.reports import outcome_text
            from guagua_py.launch.base import private_folder
            from guagua_py.launch.local import worker_count
            from guagua_py.models.report.page import write_report
            from guagua_py.registry import create_program
            from guagua_py.runtime.master.lifecycle import Hosting, plan_job, run_master
            from guagua_py.runtime.protocol.certificates import own_credentials

        how = {name: options.pop(name) for name in ("listen", "overwrite", "resume", "started_at")}
        refuse_resuming_nowhere(how["resume"], job := read_job(**options))
        if not job.names_users_code:
            startup.keep_pandas_out()
        if tls_cert or tls_key or tls_ca:
            if not (tls_cert and how["listen"]):
                raise click.UsageError("your own certificate needs --tls-cert and --listen")
            how["credentials"] = own_credentials(tls_cert, tls_key or tls_cert, tls_ca)
        with (
            nullcontext(private_dir) if private_dir else private_folder() as folder,
            display(not attached) as shown,
        ):
            hosting = Hosting(
                folder,
                worker_count(job),
                observer=shown,
                workers_outlive_it=not attached,
                conclude=write_report,
                **how,
            )
            program = create_program(job)
            finished = run_master(program, plan_job(program, job), hosting)
        click.echo(outcome_text(finished.summary, finished.output))


@guagua.command()
@click.option("--join", "join_file", required=True, type=Path, metavar="FILE", help="The master's join.json.")
@click.option("--threads", type=click.IntRange(1, 1024), metavar="N", help="Shards to compute at once.")
@click.option(
    "--timeout",
    type=click.FloatRange(0),
    default=300,
    metavar="SECONDS",
    show_default=True,
    help="How long to try to reach the master, at the start and after losing it.",
)
@_attached_option
def worker(join_file: Path, threads: int | None, timeout: float, attached: bool) -> None:
    """Run one worker, until its master's job ends. SIGTERM makes it hand its shards over and leave."""
    startup.run_as_batch()
    with exits.worker_exit(attached):
        with startup.importing():
            from guagua_py.errors import JobError
            from guagua_py.runtime.worker.connection import run_worker

            if not join_file.exists():  # the master is still starting, and most jobs need this next
                import guagua_py.programs.nn.program  # noqa: F401

        stop = run_worker(join_file, threads, timeout)
        if stop.drained and attached:
            sys.exit(exits.INTERRUPTED)  # its launcher keeps the number of workers up
        if stop.error and not attached:
            raise JobError(f"the master ended this worker: {stop.error}")


@guagua.command()
@click.argument("folder", metavar="DIR")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(folder: str, as_json: bool) -> None:
    """Show where the job in DIR stands, and what it waits for."""
    from guagua_py.cli.status import status_text
    from guagua_py.runtime.output.status_reader import read_status

    found = read_status(folder)
    click.echo(json.dumps(found, indent=2) if as_json else status_text(found, folder))


@guagua.command()
@click.argument("folder", metavar="DIR", type=Path)
def report(folder: Path) -> None:
    """Draw DIR/report.html again, also while its job runs."""
    from guagua_py.models.report.page import write_report

    click.echo(write_report(folder))


@guagua.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.option("--yarn", is_flag=True, hidden=True)
@click.option("--only-print", is_flag=True, hidden=True)
@click.option("--overwrite", is_flag=True, help="Replace another job's results in -o DIR.")
@click.option("--resume", is_flag=True, help="Go on with the job in -o DIR.")
@click.argument(
    "arguments", nargs=-1, type=click.UNPROCESSED, metavar="[JAR] -i PATH -w CLASS -m CLASS [FLAGS]"
)
def jar(arguments: tuple[str, ...], yarn: bool, only_print: bool, overwrite: bool, resume: bool) -> None:
    """Run one of Guagua's examples by Guagua's own command line.

    \b
    Its flags: -i, -w, -m, -wr, -mr, -c N, -n, -z, -Dkey=value, -conf FILE, and Hadoop's.
    Ours: -o DIR, --workers N, --launcher NAME, and any native key with -D.
    """
    started_at = time.time()
    from guagua_py.config.resolve import job_yaml
    from guagua_py.launch.supervisor import supervise

    exits.show_logs()
    refuse_resuming_nowhere(resume, job := read_guaguas_job(arguments, yarn))
    if only_print:
        click.echo(job_yaml(job), nl=False)
    else:
        sys.exit(supervise(job, ["--overwrite"] * overwrite + ["--resume"] * resume, started_at))


def _respelled(words: list[str]) -> list[str]:
    """Guagua's forms that click has no way to say."""
    match words:
        case ["-v" | "version"]:
            return ["--version"]
        case ["help"] | ["jar", "-h"]:
            return [*words[:-1], "--help"]
        case ["-y", "jar", *rest]:
            return ["jar", "--yarn", *rest]
        case ["check", *rest] if {"-w", "-m", "-conf"} & set(rest) or rest[:1] == ["jar"]:
            return [*_respelled(rest if "jar" in rest[:2] else ["jar", *rest]), "--only-print"]
    return words


def main() -> None:
    # gRPC logs each refused handshake by itself; we say what matters in our own words.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if not sys.flags.safe_path:
        sys.path.append(os.getcwd())  # for a program named as module:Class
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    exits.interrupt_on_signals()
    with exits.exit_status():
        guagua(_respelled(sys.argv[1:]), prog_name="guagua", standalone_mode=False)
