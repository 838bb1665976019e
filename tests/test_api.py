import re
import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest
from sklearn.metrics import log_loss

import guagua_py as gg
from tests.sample_programs import Mean
from tests.support import ROOT, customers, train, write_frame, write_rows


def test_a_program_class_runs_on_two_workers_with_its_own_settings(tmp_path, caplog):
    caplog.set_level("INFO", "guagua_py")
    write_rows(tmp_path / "numbers", [[n] for n in range(101)])
    result = gg.run(
        program=Mean,
        input={"paths": [tmp_path], "shard_bytes": 40},
        iterations=2,
        cluster={"workers": 2},
        params={"rate": 0.25},
    )
    assert result.state["guess"] == result.summary["mean"] == 50 * (1 - 0.75**2)
    assert (result.model.state, result.output) == (result.state, None)
    worker_pids = re.findall(r"worker \d+ \(pid (\d+) on .*\) joined", caplog.text)
    assert worker_pids
    assert not any(psutil.pid_exists(int(pid)) for pid in worker_pids)


def test_a_job_file_gives_a_model():
    model = gg.run(ROOT / "conf/nn.yaml", iterations=50).model
    assert model.features == ["age", "income", "amount", "credit_used", "late_payments"]
    assert model.predict(np.array([[48, 50000, 3000, 0.1, 0], [20, 20000, 17000, 0.9, 3]])).tolist() == [
        "repaid",
        "default",
    ]


def test_a_model_larger_than_any_grpc_message_trains(tmp_path):
    write_rows(tmp_path / "rows", [[n % 2, n % 2 + n / 100] for n in range(60)])
    result = gg.run(
        input={"paths": tmp_path, "shard_bytes": 200},
        model={"hidden": [1600, 1600]},
        update={"rule": "sgd", "rate": 0.1},
        iterations=8,
    )
    assert result.state["weights"].nbytes > 10_000_000
    assert result.summary["test"]["auc"] == 1


@pytest.mark.parametrize("as_table", [pd.DataFrame, pa.Table.from_pandas], ids=["DataFrame", "Arrow"])
def test_a_table_in_memory_trains_the_model_of_its_file(tmp_path, as_table):
    frame = customers(500)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    model = gg.run(as_table(frame), input={"label": "churn"}, iterations=3).model
    frame.to_parquet(tmp_path / "rows.parquet")
    assert model.to_bytes() == train(tmp_path / "rows.parquet", input__label="churn")[1].to_bytes()
    # The schema of text differs in one thing: there, NA is a missing value.
    np.testing.assert_array_equal(
        model.weights, train(tmp_path / "rows.csv", input__label="churn")[1].weights
    )
    np.testing.assert_array_equal(
        model.predict_proba(as_table(frame)), model.predict_proba(pd.read_csv(tmp_path / "rows.csv"))
    )


def test_a_tables_truth_values_come_back_as_such_and_its_faults_name_the_table():
    frame = pd.DataFrame({"y": [True, False] * 20, "x": [1, 0] * 20})
    assert gg.run(data=frame, iterations=20).model.predict(frame[:2]).tolist() == [True, False]
    with pytest.raises(gg.DataError, match=r"^the table, row 40: column 1"):
        gg.run(frame.assign(x=[1] * 39 + [np.inf]))


def test_a_program_that_lacks_hooks_is_refused_by_their_names():
    class Half(gg.Program):
        def load(self, shard): ...

    with pytest.raises(gg.ConfigError, match="Half lacks compute, start, update"):
        gg.run(program=Half)


def test_a_worker_imports_no_library_that_only_the_master_needs():
    programs = [f"programs.{name}.program" for name in ("nn", "trees", "scorecard")]
    names = ("cli.commands", "runtime.worker.connection", *programs)
    modules = ", ".join(f"guagua_py.{name}" for name in names)
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, check=True
    ).stdout.split()
    assert not {"pydantic", "rich", "cryptography", "ruamel.yaml"} & set(loaded)


@pytest.mark.parametrize(
    "as_table",
    [pd.DataFrame, pa.Table.from_pandas, lambda frame: frame.to_dict("records"), pd.DataFrame.to_numpy],
    ids=["DataFrame", "Arrow", "records", "array"],
)
def test_test_and_validation_tables_are_measured_and_not_learned(as_table):
    frame = customers(500)[["churn", "plan", "spend"]]
    training, held_out = frame[:300], {"validation": frame[300:380], "test": frame[380:]}
    tables = {subset: as_table(rows) for subset, rows in held_out.items()}
    result = gg.testing.run(as_table(training), **tables, iterations=3)
    alone = gg.testing.run(as_table(training), input={"test_fraction": 0}, iterations=3)
    np.testing.assert_array_equal(result.model.weights, alone.model.weights)
    for subset, rows in held_out.items():
        expected = log_loss(rows.churn, result.model.predict_proba(tables[subset]))
        assert result.summary["rows"][subset] == len(rows)
        assert result.summary[f"{subset}_error"] == pytest.approx(expected, 1e-5)


def test_held_out_tables_reach_workers_beside_training_files_in_any_column_order(tmp_path):
    frame = customers(500)
    backwards = frame[frame.columns[::-1]]
    source = {"paths": write_frame(tmp_path / "rows.csv", frame[:300]), "label": "churn"}
    result = gg.run(program="gbdt", input=source, validation=backwards[300:400], test=backwards[400:])
    assert (result.summary["rows"]["train"], result.summary["stopped"]) == (300, "stop.patience")
    expected = log_loss(frame.churn[400:], result.model.predict_proba(frame[400:]))
    assert result.summary["test_error"] == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"test": {"y": [0, 1], "x": [1, np.inf]}}, "^the test table, row 2: column 1"),
        ({"validation": {"x": [1, 2]}}, "^the validation table .*'y'"),
        ({"test": {"y": [], "x": []}}, "^the test table has no rows"),
        ({"test": "rows.csv"}, "give that as input.test_paths"),
        ({"test": (np.ones((3, 2)), np.ones(3))}, "^test: .* one table that has the label too"),
    ],
    ids=range(5),
)
def test_a_fault_names_the_held_out_table(tables, message):
    with pytest.raises(gg.GuaguaError, match=message):
        gg.testing.run({"y": [0, 1] * 20, "x": [1, 0] * 20}, **tables)
