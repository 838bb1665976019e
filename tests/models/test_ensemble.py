"""An ensemble's scores are held to the weighted mean of what its members predict by themselves."""

import numpy as np
import pytest
from scipy.special import expit, logit, softmax

import guagua_py as gg
from tests.support import customers, train, write_frame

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
