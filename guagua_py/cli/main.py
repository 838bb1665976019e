"""This is the entry point of the `guagua` command. It imports little until it can answer Ctrl-C."""

import os
import sys

from guagua_py.cli import interrupts, streams


def main() -> None:
    streams.open_standard_streams()
    with interrupts.exit_on_signals():
        _run_command()


def _run_command() -> None:
    from guagua_py.cli import exits
    from guagua_py.cli.commands import guagua
    from guagua_py.compat.command_aliases import expand_aliases

    # gRPC logs each refused handshake by itself; we say what matters in our own words.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    with exits.exit_status():
        if not sys.flags.safe_path:
            sys.path.append(_working_folder())  # for a program named as module:Class
        guagua(expand_aliases(sys.argv[1:]), prog_name="guagua", standalone_mode=False)
        sys.stdout.flush()


def _working_folder() -> str:
    from guagua_py.errors import ConfigError

    try:
        return os.getcwd()
    except FileNotFoundError:
        raise ConfigError("the working folder has been deleted; change to another") from None
