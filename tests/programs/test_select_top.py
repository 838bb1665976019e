"""`select.top` keeps the most useful columns, and the saved model needs no others."""

import numpy as np
import pandas as pd
import pytest

import guagua_py as gg
from guagua_py.tabular.selection import choice
from tests.support import defined, guagua, held_out, run_here, sparse_rows, write_frame

ROWS = 1500


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    noise, strong, bent = random.normal(size=(3, ROWS)).round(3)
    plan = random.choice(["a", "b", "c"], ROWS)
    margin = 2.5 * strong + bent**2 + 1.5 * (plan == "b") - 1.5
    columns = {"noise": noise, "shop": [f"s{n}" for n in random.integers(0, 90, ROWS)], "strong": strong}
    return pd.DataFrame(columns).assign(
        twin=strong * 2,
        plan=plan,
        bent=bent,
        bad=(margin + random.logistic(size=ROWS) > 0).astype(int),
        grade=np.digitize(margin + random.normal(size=ROWS), [-1, 1]),
        bill=margin + random.normal(size=ROWS),
        claims=random.poisson(np.exp(margin.clip(-5, 5) / 2)),
    )


@pytest.fixture(scope="module")
def path(frame, tmp_path_factory):
    return write_frame(tmp_path_factory.mktemp("select") / "rows.csv", frame)


def keys(label="bad", **settings):
    features = ["noise", "shop", "strong", "twin", "plan", "bent"]
    return {"input__label": label, "input__features": features, "select__top": 3, "iterations": 3} | settings


@pytest.mark.parametrize(
    "settings",
    [
        keys(program="logistic", input__numbers="woe"),
        keys(program="nn", input__categories="target", ensemble__size=2),
        keys("grade", program="gbdt"),
        keys("bill", program="forest", search__folds=2),
        keys("claims", program="linear", model__loss="poisson"),
        keys(program="auto", search__trials=2, search__folds=2),
    ],
)
def test_it_keeps_a_bent_effect_and_drops_a_copy_and_noise(frame, path, settings):
    result = run_here(path, **settings)
    kept = ["strong", "plan", "bent"]
    assert result.summary["selection"] == {"top": 3, "kept": kept, "dropped": ["noise", "shop", "twin"]}
    np.testing.assert_array_equal(result.model.predict(frame[kept]), result.model.predict(frame))
    assert result.model.players == kept


def test_the_choice_sees_neither_test_rows_nor_its_own_fold(frame, path, monkeypatch):
    seen = []

    def noting(columns, blocks, job, dropped_columns=choice.dropped_columns):
        seen.append(sorted(np.concatenate([block["targets"] for block in blocks]).tolist()))
        return dropped_columns(columns, blocks, job)

    monkeypatch.setattr(choice, "dropped_columns", noting)
    run_here(path, **keys("bill", program="linear", search__folds=2))
    first, second, final = seen
    assert final == pytest.approx(sorted(frame.bill[~held_out(ROWS)]), abs=1e-5)
    assert sorted(first + second) == final


def test_folds_that_choose_differently_make_an_ensemble_of_all_their_columns(frame, path):
    result = run_here(path, **keys(program="logistic", select__top=4, search__folds=4, ensemble__size=4))
    model = result.model
    assert {len(member.features) for member in model.members} == {4}
    assert set(model.features) == {name for member in model.members for name in member.features}
    assert result.summary["selection"]["kept"] == model.features


def test_the_commands_need_only_the_kept_columns_and_workers_change_nothing(frame, path, tmp_path):
    settings = keys(program="logistic", input__shard_bytes=30_000)
    output = tmp_path / "out"
    as_typed = settings | {"input__features": ",".join(settings["input__features"])}
    printed = guagua("run", "-i", path, *defined(**as_typed), "-o", output, "--workers", 2).stdout
    assert "'noise', 'shop', 'twin'" in printed.partition("dropped 3 columns")[2]
    assert "noise, shop, twin" in (output / "report.html").read_text()
    assert run_here(path, **settings).model.to_bytes() == (output / "model.safetensors").read_bytes()
    narrow = write_frame(tmp_path / "narrow.csv", frame[["strong", "plan", "bent"]])
    guagua("export", output, "--format=onnx", "-o", tmp_path / "model.onnx", "--verify", narrow)
    assert b"twin" not in gg.load_model(output).export("pmml")
    continued = run_here(path, **settings | {"model__init": output}).model
    assert continued.features == ["strong", "plan", "bent"]
    with pytest.raises(gg.ConfigError, match=r"keeps the 3 columns of model\.init"):
        run_here(path, **settings | {"model__init": output, "select__top": 2})


def test_it_is_refused_without_a_label_or_columns(path, tmp_path):
    with pytest.raises(gg.ConfigError, match="kmeans learns none"):
        run_here(path, program="kmeans", select__top=2)
    with pytest.raises(gg.ConfigError, match="LIBSVM input has no columns to choose from"):
        run_here(sparse_rows(tmp_path, 20), select__top=2)
