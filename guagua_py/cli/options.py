"""The options that several commands share, and the job that they spell."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from guagua_py.errors import ConfigError

if TYPE_CHECKING:
    from guagua_py.config.job import Job

Command = Callable[..., None]

definitions_option = click.option(
    "-D", "definitions", multiple=True, metavar="KEY=VALUE", help="Set a job key, such as input.label=fraud."
)
workers_option = click.option("--workers", metavar="N", help="How many workers; by default, by the cores.")


def job_options(command: Command) -> Command:
    command = definitions_option(command)
    command = click.option(
        "-i", "--input", "paths", multiple=True, metavar="PATH", help="A file, folder or glob; repeatable."
    )(command)
    return click.argument("job_file", metavar="[JOB]", required=False)(command)


def output_options(command: Command) -> Command:
    command = click.option("--overwrite", is_flag=True, help="Replace another job's results in DIR.")(command)
    command = click.option(
        "--resume",
        is_flag=True,
        help="Go on with the job in DIR; start it if there is none, and do nothing if it is done.",
    )(command)
    return click.option(
        "-o", "--output", metavar="DIR", help="The output folder; by default, a new guagua-out/run-N."
    )(command)


def refuse_resuming_nowhere(resume: bool, job: Job) -> None:
    if resume and not job.output:
        raise ConfigError("--resume needs the job's folder: pass -o DIR, or set output")


def read_job(
    paths: Sequence[str],
    definitions: Sequence[str],
    job_file: str | None = None,
    output: str | None = None,
    workers: str | None = None,
    launcher: str | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> Job:
    from guagua_py.compat.keys import translated
    from guagua_py.config.resolve import resolve
    from guagua_py.config.sources import Setting, from_definitions, from_file, from_mapping

    flags = [
        Setting("input.paths", paths or None, "-i"),
        Setting("output", output, "-o"),
        Setting("cluster.workers", workers, "--workers"),
        Setting("cluster.launcher", launcher, "--launcher"),
    ]
    settings = [
        *from_mapping(defaults or {}, "the model"),
        *(from_file(job_file) if job_file else []),
        *from_definitions(definitions),
        *(flag for flag in flags if flag.value is not None),
    ]
    return resolve(translated(settings))


def read_guaguas_job(arguments: Sequence[str], on_yarn: bool) -> Job:
    from guagua_py.compat.command_line import read_command_line
    from guagua_py.compat.keys import translated
    from guagua_py.config.resolve import resolve

    return resolve(translated(read_command_line(arguments, on_yarn), keeps_any_key=True))
