"""scikit-learn in one process, on float32 rows that Arrow has read."""

import itertools
import pickle
import time
import warnings

import sklearn
from peer_input import answer, dense_rows, orders

ADAM_GRID = tuple(itertools.product((512, 2048, 8192), (0.01, 0.03, 0.1)))
ROWS_BETWEEN_LOOKS = 1 << 17


def seconds_per_iteration(estimator, rows, few, many):
    """The difference between two fits leaves out what each does once."""

    def fit(iterations):
        began = time.perf_counter()
        done = estimator.set_params(max_iter=iterations).fit(*rows).n_iter_
        return time.perf_counter() - began, int(sum(done) if hasattr(done, "__len__") else done)

    (short_s, short), (long_s, long) = min(fit(few), fit(few)), fit(many)
    return (long_s - short_s) / (long - short)


def adam(told, inputs, labels, batch, rate):
    """Yields the model after each slice of rows, which are in random order already."""
    from sklearn.neural_network import MLPClassifier

    model = MLPClassifier(
        told["sizes"][1:-1],
        "logistic",
        batch_size=batch,
        learning_rate_init=rate,
        shuffle=False,
        random_state=0,
    )
    for start in itertools.cycle(range(0, len(inputs) - ROWS_BETWEEN_LOOKS, ROWS_BETWEEN_LOOKS)):
        rows = slice(start, start + ROWS_BETWEEN_LOOKS)
        yield model.partial_fit(inputs[rows], labels[rows], classes=[0, 1])


def tune_adam(told, rows):
    from sklearn.metrics import log_loss

    (inputs, labels), best = dense_rows(told["test"]), {"seconds": 4.0}
    for batch, rate in ADAM_GRID:
        spent, slices, fitting = 0.0, 0, adam(told, *rows, batch, rate)
        while spent < best["seconds"]:
            began, model = time.perf_counter(), next(fitting)
            spent, slices = spent + time.perf_counter() - began, slices + 1
            if spent < best["seconds"] and log_loss(labels, model.predict_proba(inputs)) <= told["goal"]:
                best = {"seconds": spent, "batch": batch, "rate": rate, "steps": slices}
    return best


def work(told):
    rows = dense_rows(told["path"])
    if told["task"] == "tune adam":
        return tune_adam(told, rows)
    if told["task"] == "adam":
        *_, model = itertools.islice(adam(told, *rows, told["batch"], told["rate"]), told["steps"])
        with open(f"{told['store']}.pickle", "wb") as file:
            pickle.dump(model, file)
        return {}
    from sklearn.cluster import KMeans

    means = KMeans(told["k"], init=rows[0][: told["k"]], n_init=1, tol=0, copy_x=False)
    return {"seconds": seconds_per_iteration(means, rows[:1], 2, 42)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with sklearn.config_context(assume_finite=True):
        answer(**work(orders()), version=sklearn.__version__)
