"""Train and score with LightGBM or XGBoost, on float32 rows that Arrow has parsed."""

import itertools
import multiprocessing
import resource
import statistics
import time

from peer_input import answer, dense_rows, log_loss, read_request

FIRST_PORT = 12400


def median_gap(times):
    return statistics.median(later - earlier for earlier, later in itertools.pairwise(times))


def train_lightgbm(request, inputs, labels, **more):
    """Return the model, a function that scores rows, and the time at which each tree was done."""
    import lightgbm

    settings = {
        "objective": "binary",
        "learning_rate": 0.1,
        "num_leaves": request["leaves"],
        "max_depth": request["depth"] or -1,
        "lambda_l2": 1,
        "num_threads": request["cores"],
        "verbose": -1,
        "use_quantized_grad": request["library"] == "quantised",
        **more,
    }
    times = []
    model = lightgbm.train(
        settings,
        lightgbm.Dataset(inputs, labels),
        request["trees"],
        callbacks=[lambda _: times.append(time.perf_counter())],
    )
    return model, model.predict, times


def train_xgboost(request, inputs, labels):
    import xgboost

    times = []

    class Timer(xgboost.callback.TrainingCallback):
        def after_iteration(self, model, epoch, log):
            times.append(time.perf_counter())

    settings = {"objective": "binary:logistic", "eta": 0.1, "max_depth": request["depth"] or 0}
    settings |= {"tree_method": "hist", "nthread": request["cores"]}
    if not request["depth"]:
        settings |= {"grow_policy": "lossguide", "max_leaves": request["leaves"]}
    model = xgboost.train(
        settings, xgboost.QuantileDMatrix(inputs, labels), request["trees"], callbacks=[Timer()]
    )
    return model, model.inplace_predict, times


def alone(request):
    inputs, labels = dense_rows(request["path"])
    train = train_xgboost if request["library"] == "xgboost" else train_lightgbm
    model, predict, times = train(request, inputs, labels)
    model.save_model(f"{request['store']}.ubj")
    saved_at = time.perf_counter()
    figures = {
        "seconds": median_gap(times),
        "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
    }
    if request.get("test_path"):
        test_inputs, test_labels = dense_rows(request["test_path"])
        figures["loss"] = log_loss(test_labels, predict(test_inputs))
    if request.get("scores"):
        began = time.perf_counter()
        predict(inputs)
        figures["scoring"] = time.perf_counter() - began
    return figures | {"after_model": time.perf_counter() - saved_at}


def one_rank(request, rank):
    ranks = request["cores"]
    network = {
        "tree_learner": "data",
        "num_threads": 1,
        "num_machines": ranks,
        "pre_partition": True,
        "machines": ",".join(f"127.0.0.1:{FIRST_PORT + each}" for each in range(ranks)),
        "local_listen_port": FIRST_PORT + rank,
    }
    _, _, times = train_lightgbm(request, *dense_rows(request["path"], rank, ranks), **network)
    return median_gap(times)


def distributed(request):
    """LightGBM listens on every interface, so this runs in a network namespace of its own."""
    with multiprocessing.get_context("spawn").Pool(request["cores"]) as pool:
        seconds = pool.starmap(one_rank, [(request, rank) for rank in range(request["cores"])], chunksize=1)
    return {"seconds": max(seconds)}


if __name__ == "__main__":
    request = read_request()
    answer(**distributed(request) if request["library"] == "distributed" else alone(request))
