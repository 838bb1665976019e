"""`model.init`: a model's weights mean something only with its own encoding, so training takes that over."""

from collections.abc import Sequence
from dataclasses import replace

from guagua_py.config.job import Job
from guagua_py.data.columns.column import Column
from guagua_py.data.columns.layout import Layout
from guagua_py.data.table import labels
from guagua_py.data.table.schema import Schema
from guagua_py.errors import ConfigError, DataError, listing, quoted
from guagua_py.models.loading import load_model
from guagua_py.models.network import Model


def earlier_network(job: Job) -> Model:
    settings, model = job.model, load_model(str(job.model.init))
    if not isinstance(model, Model):
        raise ConfigError(f"model.init is a model of {model.program}, which has no network to start from")
    hidden, activation = list(model.network.sizes[1:-1]), model.network.activation.name.lower()
    if hidden != list(settings.hidden):
        raise ConfigError(
            f"model.init has the hidden layers {hidden}, and this job {list(settings.hidden)}; "
            f"set model.hidden={hidden}, or start from another model"
        )
    if hidden and activation != settings.activation:
        raise ConfigError(f"model.init has {activation} units; set model.activation={activation}")
    return model


def inherited_task(earlier: Schema, census: labels.Census, job: Job) -> labels.Task:
    task = labels.Task(earlier.task, earlier.classes)
    if job.model.task not in ("auto", task.name):
        raise ConfigError(f"model.task is {job.model.task}, but model.init is a {task.name} model")
    if (positive := job.input.positive) and labels.class_named(positive, "input.positive", task.classes) != 1:
        raise ConfigError(
            f"input.positive is {quoted(positive)}, but model.init scores {quoted(task.classes[1])}"
        )
    try:
        labels.refuse_unseen(census, task)
    except DataError as error:
        raise DataError(f"{error} (training is that of model.init)") from None
    return task


def inherited_schema(earlier: Schema, layout: Layout, surveyed: Sequence[Column], job: Job) -> Schema:
    """The earlier encoding, on this input's columns."""
    wanted = {column.name.lower(): column for column in earlier.columns if column.role == "feature"}
    read = {column.name.lower(): column for column in layout.columns if column.role == "feature"}
    if not (earlier.named and layout.named) and len(wanted) == len(read):  # without names, by their order
        wanted = dict(zip(read, wanted.values(), strict=True))
    if absent := [quoted(column.name) for name, column in wanted.items() if name not in read]:
        raise ConfigError(
            f"model.init has the features {listing(absent)}, which this input lacks or leaves out"
        )
    if new := [
        quoted(each.name) for each in surveyed if each.role == "feature" and each.name.lower() not in wanted
    ]:
        raise ConfigError(f"model.init has no weights for {listing(new)}; leave them out with input.ignore")
    for name, column in wanted.items():
        if read[name].kind != column.kind:
            raise ConfigError(
                f"{read[name]} is read as a {read[name].kind}, but model.init has it as a {column.kind}; "
                "see input.categorical"
            )
    if [name for name in read if name in wanted] != list(wanted):
        order = listing(quoted(column.name) for column in wanted.values())
        raise ConfigError(f"model.init has its features in another order than this input: {order}")
    columns = [read[each.name.lower()] if each.name.lower() in wanted else each for each in surveyed]
    settings = job.input
    return replace(
        earlier,
        columns=columns,
        named=layout.named,
        missing_words=list(settings.missing),
        label_map=settings.label_map,
        gaps=settings.gaps,
    )
