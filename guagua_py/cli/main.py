"""This is the entry point of the `guagua` command.

Each subcommand imports what it needs when it runs, because every job pays for the start-up.
"""

import os
import sys

import click

from guagua_py.cli import exits
from guagua_py.cli.check_command import check
from guagua_py.cli.output_commands import report, status
from guagua_py.cli.scoring_commands import evaluate, export, predict
from guagua_py.cli.training_commands import jar, master, run, worker
from guagua_py.compat.command_aliases import expand_aliases


@click.group(
    commands=[run, master, worker, jar, check, status, report, predict, evaluate, export],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="guagua-py", prog_name="guagua")
def guagua() -> None:
    """Train models on files too big for one process, with a master and workers."""


def main() -> None:
    # gRPC logs each refused handshake by itself; we say what matters in our own words.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if not sys.flags.safe_path:
        sys.path.append(os.getcwd())  # for a program named as module:Class
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    exits.interrupt_on_signals()
    with exits.exit_status():
        guagua(expand_aliases(sys.argv[1:]), prog_name="guagua", standalone_mode=False)
