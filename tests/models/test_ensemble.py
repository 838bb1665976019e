"""An ensemble's scores are held to the weighted mean of what its members predict by themselves."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from scipy.special import expit, logit, softmax
from sklearn.metrics import mean_poisson_deviance, mean_squared_error, roc_auc_score

import guagua_py as gg
from guagua_py.serialization.tensor_file import TensorFile
from tests.support import customers, guagua, train, write_frame

WEIGHTS = [0.5, 0.3, 0.2]


def table(count, seed=0):
    frame = customers(count, seed).drop(columns="account")
    random = np.random.default_rng(seed)
    spend = frame["spend"].fillna(50)
    frame["bill"] = (1000 + 3 * spend + 40 * (frame["plan"] == "Plus") + random.normal(0, 9, count)).round(2)
    frame["size"] = np.array(["small", "medium", "large"])[np.digitize(spend, [40, 60])]
    frame["years"] = random.uniform(0.2, 3, count).round(2)
    frame["claims"] = random.poisson(frame["years"] * np.exp(spend / 100))
    frame["stamp"] = 1_700_000_000 + random.integers(0, 1000, count)
    return frame


NEW = table(200, seed=1)
FEATURES = ["plan", "spend", "joined", "region", "stamp"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_frame(tmp_path_factory.mktemp("ensemble") / "rows.csv", table(600))


def member(path, label, program, features=FEATURES, **settings):
    return train(path, program=program, input__label=label, input__features=features, **settings)[1]


@pytest.fixture(scope="module")
def ensembles(path):
    """The members differ in their columns, their categories and their type of numbers."""
    made = {}
    for label, simplest in [("churn", "logistic"), ("size", "forest"), ("bill", "linear")]:
        members = [
            member(path, label, "nn", ["plan", "joined", "stamp"], input__max_categories=2),
            member(path, label, "gbdt"),
            member(path, label, simplest, ["spend", "region"]),
        ]
        made[label] = gg.EnsembleModel(members[1].schema, members, WEIGHTS)
    counts = {"model__loss": "poisson", "input__exposure": "years"}
    members = [
        member(path, "claims", "gbdt", ["spend", "stamp"], **counts),
        member(path, "claims", "linear", model__dtype="float64", **counts),
        member(path, "claims", "linear", ["plan"], **counts),
    ]
    made["claims"] = gg.EnsembleModel(members[1].schema, members, WEIGHTS)
    return made


def mean_of(ensemble, score):
    return np.average([score(each) for each in ensemble.members], axis=0, weights=ensemble.weights)


def saved(model, folder):
    (folder / "model.safetensors").write_bytes(model.to_bytes())
    return folder


def test_two_classes_get_the_mean_log_odds(ensembles):
    model = ensembles["churn"]
    log_odds = mean_of(model, lambda each: logit(each.predict_proba(NEW)[:, 1]))
    assert model.predict_proba(NEW)[:, 1] == pytest.approx(expit(log_odds), abs=1e-6)
    assert model.predict(NEW).tolist() == np.where(log_odds > 0, "yes", "no").tolist()


def test_several_classes_get_the_geometric_mean_of_the_probabilities(ensembles):
    model = ensembles["size"]
    logs = mean_of(model, lambda each: np.log(each.predict_proba(NEW)))
    assert model.predict_proba(NEW) == pytest.approx(softmax(logs, axis=1), abs=1e-6)


def test_a_quantity_is_the_mean_in_the_labels_own_units(ensembles):
    model = ensembles["bill"]
    assert model.predict(NEW) == pytest.approx(mean_of(model, lambda each: each.predict(NEW)), rel=1e-7)


def test_trees_that_number_their_categories_otherwise_keep_their_own_numbers(ensembles, path):
    wide = ensembles["bill"].members[1]
    others = [member(path, "bill", "gbdt", input__max_categories=1), member(path, "bill", "forest")]
    model = gg.EnsembleModel(wide.schema, [others[0], wide, others[1]], WEIGHTS)
    assert model.predict(NEW) == pytest.approx(mean_of(model, lambda each: each.predict(NEW)), rel=1e-9)


def test_an_exposure_counts_once(ensembles):
    model = ensembles["claims"]
    logs = mean_of(model, lambda each: np.log(each.predict(NEW)))
    assert model.predict(NEW) == pytest.approx(np.exp(logs), rel=1e-6)
    assert model.predict(NEW.assign(years=2 * NEW["years"])) == pytest.approx(2 * model.predict(NEW))


@pytest.mark.parametrize("label", ["churn", "size", "bill", "claims"])
def test_a_saved_ensemble_has_the_same_members_and_bytes(ensembles, label, tmp_path):
    model = ensembles[label]
    loaded = gg.load_model(saved(model, tmp_path))
    assert [each.to_bytes() for each in loaded.members] == [each.to_bytes() for each in model.members]
    assert loaded.to_bytes() == model.to_bytes()
    assert loaded.predict(NEW).tolist() == model.predict(NEW).tolist()


@pytest.mark.parametrize("label", ["churn", "size", "bill", "claims"])
def test_onnxruntime_agrees_with_predict_and_gets_each_column_once(ensembles, label, tmp_path):
    new = write_frame(tmp_path / "new.csv", NEW)
    export = tmp_path / "model.onnx"
    done = guagua("export", saved(ensembles[label], tmp_path), "--format=onnx", "-o", export, "--verify", new)
    assert "agrees with predict on 200 rows" in done.stderr
    onnx.checker.check_model(export, full_check=True)
    inputs = [each.name for each in onnx.load(export).graph.input]
    assert sorted(inputs) == sorted(FEATURES + ["years"] * (label == "claims"))


def test_members_keep_their_own_encodings_in_the_file_and_in_onnx(path, tmp_path):
    members = [
        member(path, "churn", "nn", input__numbers="piecewise"),
        member(path, "churn", "nn", ["spend", "stamp"], input__numbers="quantile"),
        member(
            path, "churn", "logistic", ["plan", "spend"], input__numbers="quantile", model__dtype="float64"
        ),
    ]
    model = gg.load_model(saved(gg.EnsembleModel(members[0].schema, members, WEIGHTS), tmp_path))
    log_odds = np.average([logit(each.predict_proba(NEW)[:, 1]) for each in members], axis=0, weights=WEIGHTS)
    assert model.predict_proba(NEW)[:, 1] == pytest.approx(expit(log_odds), abs=1e-6)
    guagua("export", tmp_path, "--format=onnx", "-o", tmp_path / "m.onnx", "--verify", path)


def test_evaluate_agrees_with_scikit_learn(ensembles, tmp_path):
    new = write_frame(tmp_path / "new.csv", NEW)

    def evaluated(label):
        return json.loads(guagua("evaluate", saved(ensembles[label], tmp_path), "-i", new, "--json").stdout)

    scores = ensembles["churn"].predict_proba(NEW)[:, 1]
    assert evaluated("churn")["auc"] == pytest.approx(roc_auc_score(NEW["churn"], scores))
    squared = mean_squared_error(NEW["bill"], ensembles["bill"].predict(NEW))
    assert evaluated("bill")["rmse"] == pytest.approx(squared**0.5, rel=1e-5)
    deviance = mean_poisson_deviance(NEW["claims"], ensembles["claims"].predict(NEW))
    assert evaluated("claims")["deviance"] == pytest.approx(deviance, rel=1e-5)


def test_a_label_far_from_zero_keeps_its_digits(path, tmp_path):
    members = [member(path, "stamp", program, ["plan", "spend"]) for program in ("linear", "gbdt", "forest")]
    model = gg.EnsembleModel(members[0].schema, members, np.full(3, 1 / 3, np.float32))
    expected = np.mean([each.predict(NEW) for each in members], axis=0)
    assert model.predict(NEW) == pytest.approx(expected, abs=1e-3)
    guagua("export", saved(model, tmp_path), "--format=onnx", "-o", tmp_path / "m.onnx", "--verify", path)


def test_libsvm_members_may_know_fewer_indices(tmp_path):
    def rows(name, width):
        lines = (f"{int(n % width > 1)} {n % width}:{1 + n % 3}.5 {width}:{n % 5}\n" for n in range(300))
        (tmp_path / name).write_text("".join(lines))
        return tmp_path / name

    wide, narrow = rows("wide.svm", 8), rows("narrow.svm", 4)
    jobs = [(wide, "gbdt"), (narrow, "gbdt"), (narrow, "logistic")]
    members = [train(source, program=program)[1] for source, program in jobs]
    model = gg.EnsembleModel(members[0].schema, members, WEIGHTS)
    matrix = np.random.default_rng(0).integers(0, 4, (50, 9)).astype(float)
    log_odds = mean_of(model, lambda each: logit(each.predict_proba(matrix)[:, 1]))
    assert model.predict_proba(matrix)[:, 1] == pytest.approx(expit(log_odds), abs=1e-6)
    guagua("export", saved(model, tmp_path), "--format=onnx", "-o", tmp_path / "m.onnx", "--verify", wide)
    trees = gg.EnsembleModel(members[0].schema, members[:2], [0.5, 0.5])
    assert sum(trees.contributions(matrix).values()) == pytest.approx(
        logit(trees.predict_proba(matrix)[:, 1])
    )
    with pytest.raises(gg.ConfigError, match=r"member 1 .* more LIBSVM indices"):
        gg.EnsembleModel(members[1].schema, members, WEIGHTS)


def test_contributions_are_the_weighted_sum_and_add_up_to_the_prediction(ensembles, path):
    members = [member(path, "bill", "forest", ["spend", "region"]), ensembles["bill"].members[1]]
    model = gg.EnsembleModel(members[1].schema, members, [0.25, 0.75])
    narrow, wide = (each.contributions(NEW) for each in members)
    found = model.contributions(NEW)
    assert list(found) == list(wide)
    for name, values in found.items():
        assert values == pytest.approx(0.25 * narrow.get(name, 0) + 0.75 * wide[name])
    assert sum(found.values()) == pytest.approx(model.predict(NEW))


@pytest.mark.parametrize("label", ["churn", "size", "bill"])
def test_the_contributions_of_networks_forests_and_boosted_trees_add_up_in_one_unit(ensembles, label):
    model = ensembles[label]
    values = np.array(list(model.contributions(NEW).values()))
    margins = values.reshape(-1, len(model.players) + 1, len(NEW)).sum(axis=1)
    np.testing.assert_allclose(margins, model.raw_scores(model._rows_of(NEW)), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("form", ["pmml", "lightgbm", "encog"])
def test_other_formats_are_refused_by_name(ensembles, form):
    with pytest.raises(
        gg.ConfigError, match=f"an ensemble of 3 models cannot be exported as {form}; use onnx"
    ):
        ensembles["churn"].export(form)


@pytest.mark.parametrize("program", ["nn", "gbdt"])
def test_no_job_starts_from_an_ensemble(ensembles, path, program, tmp_path):
    with pytest.raises(gg.ConfigError, match=r"model\.init is an ensemble of 3 models"):
        member(path, "churn", program, model__init=saved(ensembles["churn"], tmp_path))


def test_many_categories_are_stored_and_exported_once(tmp_path):
    frame = table(4000).assign(shop=[f"shop number {n % 2000}" for n in range(4000)])
    source = write_frame(tmp_path / "shops.csv", frame)
    one = member(source, "churn", "gbdt", ["shop", "spend"], input__categorical="shop", iterations=1)
    assert len(one.schema.categories[0]) > 1000
    members = []
    for number in range(15):
        members.append(gg.load_model(saved(one, tmp_path)))
        members[-1].schema = replace(one.schema, mean=[float(number)])
        members[-1].ensemble = one.ensemble._replace(values=one.ensemble.values * (1 + number))
    model = gg.EnsembleModel(one.schema, members, [1 / 15] * 15)
    assert len(model.to_bytes()) < 1.5 * len(one.to_bytes())
    assert len(model.export("onnx")) < 1.5 * len(one.export("onnx"))


def test_members_that_do_not_fit_are_refused(ensembles):
    churn, bill, claims = (ensembles[label] for label in ("churn", "bill", "claims"))
    for schema, members, weights, message in [
        (churn.schema, churn.members, [0.5, 0.3, 0.3], "must add up to 1, not to 1.1"),
        (churn.schema, churn.members, [0.5, 0.5, np.nan], "must add up to 1"),
        (churn.schema, churn.members, [1], "a weight for each"),
        (churn.schema, [churn], [1], "member 1 .* not a Model"),
        (churn.schema, bill.members, WEIGHTS, "member 1 .* another task"),
        (bill.schema, [bill.members[0], claims.members[0]], [0.5, 0.5], "member 2 .* log link"),
        (churn.members[0].schema, churn.members, WEIGHTS, "member 2 .* the number feature 'spend'"),
    ]:
        with pytest.raises(gg.ConfigError, match=message):
            gg.EnsembleModel(schema, members, weights)


def test_a_damaged_file_or_a_later_member_is_explained(ensembles, tmp_path):
    content = ensembles["churn"].to_bytes()
    lacking, later = TensorFile.from_bytes(content), TensorFile.from_bytes(content)
    lacking.description["files"].pop()
    later.description["files"][1][1] = 99
    for damaged, message in [
        (content[:-9], "not a whole guagua model"),
        (content[:-1] + bytes([content[-1] ^ 1]), "checksum does not match"),
        (lacking.to_bytes(), "do not fit together .* copy or train it again"),
        (later.to_bytes(), "network, version 99; upgrade"),
    ]:
        (tmp_path / "model.safetensors").write_bytes(damaged)
        with pytest.raises(gg.DataError, match=message):
            gg.load_model(tmp_path)
