"""Guagua's command lines, against its demos and the numbers of its own classes."""

import json
import os
import re

import numpy as np
import pytest

import guagua_py as gg
from guagua_py.cli.options import read_guaguas_job
from guagua_py.compat.examples import PACKAGE
from guagua_py.config.resolve import job_yaml, resolve
from guagua_py.config.sources import from_file
from guagua_py.learn.network.architecture import Activation, Head, Network
from guagua_py.models.exports.encog import to_encog
from guagua_py.storage.remote import REMOTE_STORE
from tests.learn.golden import reorder
from tests.support import ROOT, guagua, needs_services, run_here, write_rows

CLASSES = {
    "nn": "nn.NN",
    "lr": "lr.LogisticRegression",
    "lnr": "lnr.LinearRegression",
    "kmeans": "kmeans.KMeans",
    "sum": "sum.Sum",
}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    for name in ("HADOOP_CONF_DIR", "HADOOP_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)


def line(example, path, *more):
    name = PACKAGE + CLASSES[example]
    return ["examples.jar", "-i", str(path), "-w", f"{name}Worker", "-m", f"{name}Master", *map(str, more)]


def demo(shared, example, output, *more):
    name = PACKAGE + CLASSES[example]
    flags = ["-mr", f"{name}Params", "-wr", f"{name}Params", "-n", "Guagua-Demo", "-z", "127.0.0.1:1"]
    flags += ["-Dmapred.job.queue.name=default", f"-Dguagua.master.intercepters={name}{output}"]
    return guagua("jar", *line(example, shared / "guagua/data" / example, *flags, *more))


def run(arguments, on_workers=False):
    job = read_guaguas_job(arguments, False)
    with open("job.yaml", "w") as file:
        file.write(job_yaml(job))
    return (gg.run if on_workers else gg.testing.run)("job.yaml")


def numbers_in(path):
    return np.array([json.loads(each) for each in path.read_text().splitlines()])


def test_the_sum_demo(shared, tmp_path):
    said = demo(shared, "sum", "Output", "-c", 10, "-Dguagua.sum.output=sum-output").stderr
    assert (tmp_path / "sum-output").read_text() == "15345\n"
    assert re.findall("note: .*", said) == [
        "note: these have no meaning here, like all for ZooKeeper, Hadoop and the JVM: "
        "mapred.job.queue.name, guagua.zk.servers"
    ]
    assert run(line("sum", shared / "guagua/data/sum")).state["sum"] == 1966065


def test_the_nn_demo(shared, tmp_path):
    demo(
        shared,
        "nn",
        "Output",
        "-c",
        100,
        "-Dguagua.nn.output=NN.model",
        "-Dnn.test.scale=1",
        "-Dnn.record.scale=1",
    )
    summary = json.loads((tmp_path / "guagua-out/run-1/summary.json").read_text())
    assert (summary["iterations"], summary["shards"], summary["rows"]["read"]) == (99, 2, 83)
    assert summary["train_error"] < 0.08
    assert gg.load_model("NN.model").network.sizes == (100, 2, 1)
    printed = guagua(
        "evaluate", "NN.model", "-i", shared / "guagua/data/nn", "-Dinput.width=101", "--json"
    ).stdout
    assert json.loads(printed)["rows"]["scored"] == 83


def test_the_regression_demos(shared, tmp_path):
    assert "there is no -c" in demo(shared, "lr", "Output", "-Dlr.model.output=lr-output").stderr
    rows = np.loadtxt(shared / "guagua/data/lr/a.txt", delimiter=",")
    ((bias, *slopes),) = numbers_in(tmp_path / "lr-output")
    assert np.mean((rows[:, :2] @ slopes + bias > 0) == rows[:, 2]) > 0.65
    assert (
        run(line("lnr", shared / "guagua/data/lnr", "-c", 500, "-Dlr.model.output=out")).summary[
            "train_error"
        ]
        < 0.01
    )
    assert numbers_in(tmp_path / "out").shape == (1, 3)


def test_the_kmeans_demo(shared, tmp_path):
    (tmp_path / "tags").mkdir()
    (tmp_path / "tags/part-g-3").touch()
    flags = ["-Dkmeans.k.number=2", "-Dkmeans.column.number=2", "-Dkmeans.data.seperator=|"]
    flags += ["-Dkmeans.centriods.output=centres", "-Dkmeans.data.output=tags"]
    demo(
        shared,
        "kmeans",
        "CentriodsOutput",
        *flags,
        f"-Dguagua.worker.intercepters={PACKAGE}kmeans.KMeansDataOutput",
    )
    assert re.match(r"1\.0\|2\.0\|[01]\n", (tmp_path / "tags/part-g-1").read_text())
    tagged = np.vstack([np.loadtxt(tmp_path / f"tags/part-g-{n}", delimiter="|") for n in (1, 2)])
    means = [tagged[tagged[:, 2] == cluster, :2].mean(axis=0) for cluster in (0, 1)]
    assert (len(tagged), len(list(tmp_path.glob("tags/*")))) == (20, 2)
    np.testing.assert_allclose(numbers_in(tmp_path / "centres"), means, rtol=1e-5)


class Weights(gg.Interceptor):
    def after_iteration(self, value, context):
        context.report(weights=value["weights"])


def trajectory(arguments, start, network, dtype="float64"):
    """Through a master and two workers, from an Encog file of the first weights."""
    template = run([*arguments, "-c", "1"]).model
    with open("start.eg", "wb") as file:
        file.write(to_encog(gg.Model(template.schema, network, start)))
    with open("job.yaml", "w") as file:
        file.write(
            job_yaml(read_guaguas_job([*arguments, "-Dmodel.init=start.eg", f"-Dmodel.dtype={dtype}"], False))
        )
    result = gg.run("job.yaml", cluster={"workers": 2}, interceptors={"master": [Weights]})
    assert result.summary["shards"] >= 2
    return result.metrics


def write_parts(folder, parts, separator):
    folder.mkdir()
    for number, rows in enumerate(parts):
        write_rows(folder / f"{number}.txt", rows, separator)
    return folder


def labels_first(rows):
    return np.column_stack([rows["targets"], rows["inputs"]])


NETWORK = Network((4, 3, 1), Activation.SIGMOID, Head.SIGMOID_SQUARED)
SHAPE = ["-Dguagua.nn.input.nodes=4", "-Dguagua.nn.hidden.nodes=3"]


@pytest.mark.parametrize(
    ("letter", "dtype", "tolerance"),
    [*((letter, "float64", 1e-9) for letter in "BMQr"), ("B", "float32", 1e-4)],
)
def test_nn_follows_guaguas_weights(shared, tmp_path, letter, dtype, tolerance):
    golden = json.loads((shared / "guagua/golden/nn_4_3_1.json").read_text())
    expected, folder = (
        golden["trajectories"][letter.upper()],
        write_parts(tmp_path / "in", np.split(labels_first(golden), [7]), "|"),
    )
    flags = [f"-Dguagua.nn.algorithm={letter}", f"-Dguagua.nn.learning.rate={expected['learning_rate']}"]
    arguments = line("nn", folder, "-c", 16, "-Dinput.test_fraction=0", *SHAPE, *flags)
    lines = trajectory(arguments, reorder(golden["initial_weights"], NETWORK), NETWORK, dtype)
    wanted = [reorder(weights, NETWORK) for weights in expected["weights_after_update"]]
    np.testing.assert_allclose([each["weights"] for each in lines], wanted, rtol=0, atol=tolerance)
    np.testing.assert_allclose(
        [each["train_error"] for each in lines], expected["error_before_update"], rtol=0, atol=tolerance
    )


def test_nn_follows_guaguas_job_of_two_unequal_workers(shared, tmp_path):
    golden = json.loads((shared / "guagua/golden/nn_job.json").read_text())
    train, test = (
        write_parts(tmp_path / side, [labels_first(each[side]) for each in golden["workers"]], "|")
        for side in ("train", "test")
    )
    first, *wanted = (reorder(each["weights"], NETWORK) for each in golden["iterations"])
    lines = trajectory(line("nn", train, "-c", 12, f"-Dinput.test_paths={test}", *SHAPE), first, NETWORK)
    np.testing.assert_allclose([each["weights"] for each in lines], wanted, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("example", "head"), [("lr", Head.SIGMOID_LOG), ("lnr", Head.LINEAR_SQUARED)])
def test_the_regressions_follow_guaguas_weights(shared, tmp_path, example, head):
    golden = json.loads((shared / f"guagua/golden/{example}.json").read_text())
    parts = np.split(np.column_stack([golden["inputs"], golden["targets"]]), golden["rows_per_worker"][:1])
    first, *wanted = (np.roll(each["weights"], -1) for each in golden["iterations"])
    arguments = line(example, write_parts(tmp_path / "in", parts, ","), "-c", 13)
    lines = trajectory(arguments, first, Network((2, 1), Activation.SIGMOID, head))
    np.testing.assert_allclose([each["weights"] for each in lines], wanted, rtol=0, atol=1e-9)


def test_nn_reads_lines_as_guagua_does_and_starts_as_encog_does(tmp_path, caplog):
    def trained(name, rows, *more):
        return run(line("nn", write_rows(tmp_path / name, rows * 5, "|"), "-c", 3, *SHAPE, *more))

    clean = trained("clean", [[0, 0, 2, 0, 4], [1, 5, 0, 7, 8]])
    dirty = trained("dirty", [["x", "", 2, "NA", 4, 9, "z"], [1, 5, "1e999", 7, 8]])
    assert dirty.model.to_bytes() == clean.model.to_bytes()
    assert np.array_equal(*dirty.model.predict_proba([[np.nan, 1, 1, 1], [0, 1, 1, 1]]))
    assert dirty.summary["zeroed_cells"] == 20
    assert "20 cells hold no number, and count as 0" in caplog.text
    with pytest.raises(gg.DataError, match=r"short:1: .* has 3 columns instead of 5"):
        trained("short", [["a", "b", "c"], [1, 5, 0, 7, 8]])
    with pytest.raises(gg.DataError, match="the label '2' in column 0 is not among 0, 1"):
        trained("two", [[2, 5, 0, 7, 8]])

    first = trained("first", [[0, 1, 2, 3, 4], [2, 1, 2, 3, 4]], "-c", 1, "-Dguagua.nn.output.nodes=3").model
    lengths = np.concatenate([np.linalg.norm(layer, axis=1) for layer in first.network.layers(first.weights)])
    np.testing.assert_allclose(lengths, [0.7 * 3**0.25] * 6, rtol=1e-6)

    rows, by_b = [[0, 0, 2, 0, 4], [1, 5, 0, 7, 8]], "-Dguagua.nn.algorithm=B"
    scaled = trained("scaled", rows, by_b, "-Dnn.record.scale=3", "-Dguagua.nn.learning.rate=0.01")
    np.testing.assert_allclose(
        scaled.model.weights,
        trained("plain", rows, by_b, "-Dguagua.nn.learning.rate=0.03").model.weights,
        atol=1e-6,
    )


@pytest.mark.parametrize("cell", ["x", "", "NA"])
def test_a_regression_refuses_what_is_no_number(tmp_path, cell):
    with pytest.raises(gg.DataError, match="rows:2: column 1"):
        run(line("lnr", write_rows(tmp_path / "rows", [[1, 2, 3], [1, cell, 3]])))


def xml(path, values):
    items = "".join(
        f"<property><name>{name}</name><value>{value}</value></property>" for name, value in values.items()
    )
    path.write_text(f'<?xml version="1.0"?>\n<configuration>{items}</configuration>')
    return path


def test_guaguas_precedence_wherever_the_arguments_stand(tmp_path, monkeypatch):
    keys = [f"guagua.nn.{name}" for name in ("input.nodes", "hidden.nodes", "learning.rate")] + [
        "guagua.iteration.count"
    ]
    monkeypatch.setenv("GUAGUA_CONF_DIR", str(tmp_path))
    xml(tmp_path / "guagua-site.xml", dict.fromkeys(keys, 11))
    conf = xml(tmp_path / "more.conf", dict.fromkeys(keys[1:], 22))
    flags = [
        "-c",
        44,
        "-D",
        f"{keys[2]}=1",
        f"-D{keys[2]}=33",
        f"-D{keys[3]}=33",
        "-Down.key=a=b",
        "-conf",
        conf,
    ]
    job = read_guaguas_job(line("nn", "a,b", *flags), False)
    assert (job.input.width, job.model.hidden, job.update.rate, job.iterations) == (12, (22,), 33, 43)
    assert (job.input.paths, job.params) == ((f"{tmp_path}/a,b",), {"own.key": "a=b"})
    assert read_guaguas_job(line("nn", "a"), False).iterations == 10


def test_check_prints_the_native_job(tmp_path):
    flags = [
        "-Dguagua.data.memoryFraction=0.3",
        "-Dmapred.max.split.size=1000",
        "-Dmapred.job.queue.name=risk",
    ]
    printed = guagua("check", "-y", "jar", *line("lr", "in", "-c", 5, *flags))
    (tmp_path / "job.yaml").write_text(printed.stdout)
    job = resolve(from_file("job.yaml"))
    assert (job.program, job.iterations, job.memory.fraction, job.input.shard_bytes) == (
        "logistic",
        4,
        0.3,
        1000,
    )
    assert (job.cluster.launcher, job.cluster.address, job.cluster.queue) == ("spark", "yarn", "risk")
    assert "Spark launcher" in printed.stderr


@pytest.mark.parametrize(("files", "ratio"), [(10, 1), (11, 0.9)])
def test_the_straggler_keys_count_beyond_ten_workers(tmp_path, files, ratio):
    flags = ["-Dguagua.min.workers.ratio=0.9", "-Dguagua.min.workers.timeout=2500"]
    arguments = line("sum", write_parts(tmp_path / "in", [[[1]]] * files, ","), *flags)
    cluster = read_guaguas_job(arguments, False).cluster
    assert (cluster.min_ratio, cluster.round_timeout) == (ratio, 2.5)
    assert (
        run([*arguments, "-Dguagua.split.combinable=true", "-Dguagua.split.maxCombinedSplitSize=8"]).summary[
            "shards"
        ]
        == 3
    )


def test_guaguas_keys_work_in_any_job_file(tmp_path):
    write_rows(tmp_path / "rows", [[n % 2, n, 1] for n in range(20)], "|")
    values = {"guagua.input.dir": "rows", "guagua.nn.input.nodes": 2, "guagua.iteration.count": 4, "seed": 1}
    xml(tmp_path / "a.xml", values)
    (tmp_path / "a.properties").write_text("".join(f"{name}={value}\n" for name, value in values.items()))
    (tmp_path / "a.yaml").write_text(
        "seed: 1\nguagua:\n  input.dir: rows\n  nn: {input.nodes: 2}\n  iteration: {count: 4}"
    )
    results = [gg.testing.run(f"a.{kind}") for kind in ("xml", "properties", "yaml")]
    assert {(each.summary["iterations"], each.model.to_bytes()) for each in results} == {
        (3, results[0].model.to_bytes())
    }
    for slip in ("lr", "lr.rate"):
        with pytest.raises(gg.ConfigError, match=f"unknown key '{slip}'"):
            run_here("rows", **{slip: 0.1})
    assert gg.testing.run("a.xml", iterations=7).summary["iterations"] == 7


@pytest.mark.parametrize(
    ("more", "said"),
    [
        (["-w", "com.bank.RiskWorker"], "com.bank.RiskWorker is not the worker .* docs/guagua.md"),
        (["-Dguagua.master.intercepters=com.bank.Audit"], "com.bank.Audit .* docs/guagua.md"),
        (["-inputformat", "com.bank.Format"], "docs/guagua.md"),
        (["-m", f"{PACKAGE}sum.SumMaster"], "the master is sum.SumMaster, but the worker nn.NNWorker"),
        ([f"-Dguagua.master.intercepters={PACKAGE}nn.NNOutput"], "guagua.nn.output is needed"),
        (["-Dguagua.nn.algorithm=S"], "one of B, M, Q, R"),
        (["-Dguagua.nn.learning.rate=fast"], "-D: guagua.nn.learning.rate is 'fast'"),
        (["-c", "ten"], "-c: guagua.iteration.count is 'ten'"),
        (["-Dguagua.nn.hiden.nodes=5"], "did you mean guagua.nn.hidden.nodes"),
        (["-x", "1"], "no argument -x"),
        (["-Dmodel.hiden=3"], "did you mean model.hidden"),
    ],
)
def test_what_cannot_be_translated_is_named(more, said):
    with pytest.raises(gg.ConfigError, match=said):
        read_guaguas_job(line("nn", "in", *more), False)


@needs_services
@pytest.mark.xdist_group("stores")
def test_bare_paths_are_on_hadoops_default_file_system(monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", f"{os.environ['GUAGUA_SERVICES']}/conf")
    REMOTE_STORE.write("hdfs:///user/root/old-job/a.txt", b"1\n2\n")
    run(line("sum", "old-job", "-c", 1, "-Dguagua.sum.output=/old-sum"))
    assert REMOTE_STORE.read_small("hdfs:///old-sum") == b"3\n"


def test_the_porting_guides_program_is_the_example(shared, tmp_path):
    (tmp_path / "lnr.py").write_text(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/guagua.md").read_text(), re.DOTALL)[1]
    )
    folder = shared / "guagua/data/lnr"
    bias, *slopes = run_here(folder, program="lnr.py:LinearRegression", iterations=2000).state
    rows = np.loadtxt(folder / "a.txt", delimiter=",")
    expected = run(line("lnr", folder, "-c", 2000)).model.predict(rows[:, :2])
    np.testing.assert_allclose(rows[:, :2] @ slopes + bias, expected, atol=1e-4)
