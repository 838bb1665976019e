"""Run Spark MLlib in local mode, on cached rows, with native BLAS where the host has libblas.so.3."""

import itertools
import os
import sys
import time

from peer_input import answer, read_request
from pyspark.ml.classification import GBTClassifier, LogisticRegression, MultilayerPerceptronClassifier
from pyspark.ml.clustering import KMeans
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession

BLOCK_ROWS = 1024


def session(cores):
    os.environ |= {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "OPENBLAS_NUM_THREADS": "1",
    }
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "8g",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": cores,
        "spark.sql.inMemoryColumnarStorage.compressed": "false",
    }
    return SparkSession.builder.master(f"local[{cores}]").config(map=settings).getOrCreate()


def read(spark, request):
    with open(request["path"]) as file:
        names = [f"x{n}" for n in range(file.readline().count(","))]
    table = spark.read.csv(
        request["path"], ",".join(f"{name} double" for name in ("label", *names)), header=True
    )
    rows = VectorAssembler(inputCols=names, outputCol="features").transform(table)
    return rows.select("label", "features").coalesce(request["cores"]).cache()


def perceptron(request, **settings):
    layers = [*request["sizes"][:-1], 2]
    return MultilayerPerceptronClassifier(layers=layers, blockSize=BLOCK_ROWS, tol=0, seed=0, **settings)


def seconds_per_pass(spark, estimator, rows):
    """Return the median time from one job's start to the next: an iteration takes at least one."""
    context, group = spark.sparkContext, str(time.time_ns())
    context.setJobGroup(group, "")
    estimator.fit(rows)
    store = context._jsc.sc().statusStore()
    starts = sorted(
        store.job(job).submissionTime().get().getTime()
        for job in context.statusTracker().getJobIdsForGroup(group)
    )
    gaps = sorted(later - earlier for earlier, later in itertools.pairwise(starts[2:]))
    return gaps[len(gaps) // 2] / 1000


def seconds_per_tree(rows, depth):
    """Return what a further tree costs, once the rows are cached and the JVM is warm."""

    def seconds(trees):
        began = time.perf_counter()
        GBTClassifier(maxIter=trees, maxDepth=depth, maxBins=255, seed=0).fit(rows)
        return time.perf_counter() - began

    seconds(1)
    return (seconds(7) - seconds(1)) / 6


def work(spark, request):
    rows = read(spark, request)
    if request["task"] == "trees":
        return {"seconds": seconds_per_tree(rows, request["depth"])}
    if request["task"] == "iterations":
        estimators = {
            "logistic": LogisticRegression(maxIter=15, tol=0, standardization=False),
            "network": perceptron(request, solver="gd", maxIter=15),
            "kmeans": KMeans(k=request["k"], initMode="random", maxIter=15, tol=0, solver="block", seed=0),
        }
        return {name: seconds_per_pass(spark, estimator, rows) for name, estimator in estimators.items()}
    model = perceptron(request, solver=request["solver"], maxIter=request["iterations"]).fit(rows)
    model.save(f"{request['store']}.spark")
    return {"losses": model.summary().objectiveHistory}


if __name__ == "__main__":
    request = read_request()
    with session(request["cores"]) as spark:
        blas = spark._jvm.dev.ludovic.netlib.blas.BLAS.getInstance().getClass().getSimpleName()
        answer(**work(spark, request), version=spark.version, blas=blas)
