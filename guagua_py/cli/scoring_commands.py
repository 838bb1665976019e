"""These are the commands `predict`, `evaluate` and `export`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from guagua_py.cli import exits
from guagua_py.cli.exits import show_logs
from guagua_py.cli.options import Command, definitions_option, read_job, workers_option
from guagua_py.errors import ConfigError
from guagua_py.filenames import MODEL_FILE

if TYPE_CHECKING:
    from guagua_py.config.job import Job
    from guagua_py.models.loading import ProgramModel
    from guagua_py.models.network import Model


def scoring_options(command: Command) -> Command:
    command = workers_option(definitions_option(command))
    command = click.option(
        "-i",
        "--input",
        "paths",
        multiple=True,
        required=True,
        metavar="PATH",
        help="A file, folder or glob; repeatable.",
    )(command)
    return click.argument("model")(command)


def read_model_and_job(
    path: str, program: str | None = None, **options: Any
) -> tuple[Model | ProgramModel, Job]:
    from guagua_py.models.loading import load_model
    from guagua_py.models.network import Model

    show_logs()
    job = read_job(**options)
    model = load_model(path, program or (job.program if job.changed("program") else None))
    if not (isinstance(model, Model) or model.is_of_table):
        return model, job
    learned = {"input.missing": model.schema.missing_words, "input.label_map": model.schema.label_map}
    return model, read_job(**options, defaults=learned | {"input.gaps": model.schema.gaps})


def refuse_overwriting(model: str, output: str) -> None:
    if Path(output).resolve() in (Path(model).resolve(), Path(model, MODEL_FILE).resolve()):
        raise ConfigError(f"-o {output} is the model itself; name another")


@click.command()
@scoring_options
@click.option(
    "-o",
    "--output",
    default="-",
    metavar="FILE",
    help="A CSV file, or DIR/ for part files; by default, stdout.",
)
@click.option("--id", "ids", multiple=True, metavar="COLUMN", help="A column to carry through; repeatable.")
@click.option("--program", metavar="FILE.py:CLASS", help="The code that made MODEL, if it is your own.")
def predict(model: str, output: str, ids: tuple[str, ...], **options: Any) -> None:
    """Score files with MODEL, an output folder or its model file: one line per row, in order."""
    from guagua_py.scoring import commands

    refuse_overwriting(model, output)
    carried = [int(name) if name.removeprefix("-").isdecimal() else name for name in ids]
    rows = commands.predict(*read_model_and_job(model, **options), output, carried)
    click.echo(
        ", ".join(f"{kind} {count:,} rows" for kind, count in rows.items() if count or kind == "scored"),
        err=True,
    )


@click.command()
@scoring_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def evaluate(model: str, as_json: bool, **options: Any) -> None:
    """Measure MODEL on labelled rows."""
    from guagua_py.cli.reports import evaluation_text
    from guagua_py.scoring import commands

    evaluation = commands.evaluate(*read_model_and_job(model, **options))
    click.echo(json.dumps(evaluation, indent=2) if as_json else evaluation_text(evaluation))


@click.command()
@click.argument("model")
@click.option(
    "--format", "form", required=True, type=click.Choice(["onnx", "pmml", "encog"], case_sensitive=False)
)
@click.option("-o", "--output", required=True, metavar="FILE", help="The file to write.")
def export(model: str, form: str, output: str) -> None:
    """Write MODEL for other runtimes, preprocessing included."""
    from guagua_py.models.loading import as_network, load_model
    from guagua_py.storage.atomic import write_anywhere

    if form == "onnx":
        from guagua_py.models.exports.onnx_export import to_onnx as convert
    elif form == "encog":
        from guagua_py.models.exports.encog import to_encog as convert
    else:
        from guagua_py.models.exports.pmml_export import to_pmml as convert
    exits.show_logs()
    refuse_overwriting(model, output)
    write_anywhere(output, convert(as_network(load_model(model), "exported")))
