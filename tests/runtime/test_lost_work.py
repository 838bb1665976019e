"""A job neither replaces a finished model nor saves a useless one without a word."""

import math
from pathlib import Path

import numpy as np
import pytest

import guagua_py as gg
from guagua_py.runtime.master.early_stopping import add_mode_of_version_1
from guagua_py.storage.client import RemoteClient
from guagua_py.storage.local import LOCAL_STORE
from guagua_py.storage.remote import REMOTE_STORE
from guagua_py.storage.retries import RetryingCaller, RetryPolicy
from tests.support import made_rows, run_here, write_rows


class Reports(gg.Program):
    """The state counts the iterations, and each reports the next of `params.values` as `params.name`."""

    def load(self, shard):
        return list(shard.lines())

    def start(self):
        return {"done": 0}

    def compute(self, data, state, context):
        return 0

    def update(self, state, total, context):
        params = self.job.params
        context.report(**{params["name"]: float(params["values"][state["done"]])})
        return {"done": state["done"] + 1}


class EndsInNan(Reports):
    def update(self, state, total, context):
        return super().update(state, total, context) | {"w": [np.array([1, np.nan])], "bound": math.inf}

    def finish(self, state, context):
        return {"mean": math.nan}


class Fails(gg.Interceptor):
    is_on = False

    def after_iteration(self, value, context):
        if Fails.is_on:
            raise gg.JobError("no luck")


class DiskClient(RemoteClient):
    """The local disk plays a remote store."""

    server = identity_advice = "the disk"

    def info(self, path):
        Path(path).stat()
        return LOCAL_STORE.info(path)

    def children(self, path):
        return LOCAL_STORE.children(path)

    def reader(self, path):
        return lambda offset, length: Path(path).read_bytes()[offset : offset + length]

    def write(self, path, content):
        LOCAL_STORE.write(path, content.read())

    def rename(self, path, new_path):
        LOCAL_STORE.rename(path, new_path)

    def delete(self, path):
        LOCAL_STORE.delete(path)


@pytest.fixture(params=["", "s3://disk"], ids=["local", "remote"])
def root(request, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(REMOTE_STORE, "_caller", RetryingCaller(lambda _: DiskClient(), RetryPolicy()))
    return request.param


@pytest.fixture
def rows(tmp_path):
    return write_rows(tmp_path / "rows.csv", made_rows(60, 2))


def reporting(rows, name, values, program=Reports, **settings):
    params = {"name": name, "values": [str(value) for value in values]}
    return run_here(rows, program=program, params=params, iterations=len(values), **settings)


def models_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if "model" in path.name}


def test_each_earlier_model_is_kept_when_the_input_has_changed(root, rows, tmp_path, caplog, monkeypatch):
    out = tmp_path / "out"

    def run(**options):
        return run_here(
            f"{root}{rows}", output=f"{root}{out}", iterations=2, interceptors__master=[Fails], **options
        ).model.to_bytes()

    first = run()
    run()
    assert models_in(out) == {"model.safetensors": first}
    assert "kept" not in caplog.text

    write_rows(rows, made_rows(60, 2, seed=1))
    second = run()
    assert f"kept as {root}{out}/model.previous-1.safetensors" in caplog.text

    write_rows(rows, made_rows(60, 2, seed=2))
    with monkeypatch.context() as patch:
        patch.setattr(Fails, "is_on", True)
        with pytest.raises(gg.JobError, match="no luck"):
            run()
    assert gg.load_model(out).to_bytes() == second
    third = run()
    kept = {"model.previous-1.safetensors": first, "model.previous-2.safetensors": second}
    assert models_in(out) == kept | {"model.safetensors": third}
    assert gg.load_model(out / "model.previous-1.safetensors").to_bytes() == first

    write_rows(rows, made_rows(60, 2, seed=3))
    fourth = run(overwrite=True)
    assert models_in(out) == kept | {"model.safetensors": fourth}


def test_the_earlier_model_is_kept_when_the_code_has_changed(rows, tmp_path, monkeypatch):
    out = tmp_path / "out"
    first = reporting(rows, "x", [1], output=out).model.to_bytes()
    monkeypatch.setattr(Reports, "update", lambda *_: {"done": 5})
    reporting(rows, "x", [1], output=out)
    assert models_in(out)["model.previous-1.safetensors"] == first


@pytest.mark.parametrize(
    ("name", "mode", "best_iteration", "said"),
    [
        ("loglik", "auto", 3, "takes the highest loglik"),
        ("macro_F1", "auto", 3, "takes the highest macro_F1"),
        ("negative_log_likelihood", "auto", 2, "takes the lowest negative_log_likelihood"),
        ("profit", "auto", 2, "or stop.mode=max for the highest"),
        ("profit", "max", 3, ""),
        ("score", "min", 2, ""),
        ("auc", "auto", 3, ""),
    ],
)
def test_the_mode_is_given_or_assumed_aloud(rows, caplog, name, mode, best_iteration, said):
    result = reporting(rows, name, [2, 1, 3, 2], stop__metric=name, stop__mode=mode)
    assert result.summary["best"]["iteration"] == best_iteration
    assert result.state == {"done": best_iteration - 1}
    assert len(caplog.messages) == bool(said)
    assert said in caplog.text


def test_a_checkpoint_without_a_mode_keeps_its_direction(caplog):
    modes = []
    for name in ("validation_auc", "f1"):
        best = {"metric": name}
        add_mode_of_version_1(best)
        modes.append(best["mode"])
    assert modes == ["max", "min"]
    assert ["lowest f1" in message for message in caplog.messages] == [True]


def test_a_metric_that_was_never_finite_fails_the_job(rows, tmp_path):
    with pytest.raises(gg.JobError, match="error, which was not a finite number in any iteration"):
        reporting(rows, "error", ["nan", "inf", "-inf"], stop__patience=5, output=tmp_path / "out")
    assert not models_in(tmp_path / "out")
    assert reporting(rows, "error", ["nan", 1, "-inf"], stop__patience=5).summary["best"]["iteration"] == 2


def test_a_program_that_ends_in_nan_is_warned_of(rows, caplog):
    reporting(rows, "error", ["nan", 1])
    assert not caplog.text
    reporting(rows, "error", [1, "inf"], EndsInNan)
    assert "NaN or infinity in error, mean, state['w'][0], so" in caplog.text
