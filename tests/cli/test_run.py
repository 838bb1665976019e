import json
import os
import pty
import re
from contextlib import suppress

import pytest

from tests.support import ROOT, defined, guagua


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.mark.parametrize(
    ("job", "line", "is_good"),
    [
        ("nn.yaml", "test AUC", lambda auc: auc > 0.9),
        ("solver.yaml", "test AUC", lambda auc: auc > 0.75),
        ("gbdt.yaml", "test AUC", lambda auc: auc > 0.88),
        ("diloco.yaml", "test AUC", lambda auc: auc > 0.9),
        ("kmeans.yaml", "train error", lambda error: error < 2.5),
        ("multiclass.properties", "test accuracy", lambda accuracy: accuracy > 0.97),
        ("regression.yaml", "test RMSE", lambda rmse: rmse < 70),
    ],
)
def test_the_ready_jobs_train_from_any_folder(tmp_path, job, line, is_good):
    printed = guagua("run", ROOT / "conf" / job, cwd=tmp_path).stdout
    assert is_good(float(re.search(rf"{line} +(\S+)", printed)[1]))
    assert summary_of(tmp_path / "guagua-out/run-1")["status"] == "done"


@pytest.mark.parametrize(
    ("path", "label", "auc"), [("spambase", "result", 0.965), ("shifu-wdbc/DataSet1", "diagnosis", 0.98)]
)
def test_public_data_trains_given_only_its_label(tmp_path, shared, path, label, auc):
    guagua("run", "-i", shared / "data" / path, "-o", tmp_path, f"-Dinput.label={label}")
    assert summary_of(tmp_path)["test"]["auc"] >= auc


def test_the_output_folder(tmp_path, table):
    finished = guagua("run", "-i", table, "-o", tmp_path, *defined(iterations=5, input__shard_bytes="100KiB"))
    assert sorted(os.listdir(tmp_path)) == [
        ".lock",
        "_SUCCESS",
        "checkpoints",
        "details.json",
        "job.yaml",
        "logs",
        "metrics.jsonl",
        "model.safetensors",
        "report.html",
        "status.json",
        "summary.json",
    ]
    metrics = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert [line["iteration"] for line in metrics] == [1, 2, 3, 4, 5]
    assert list(metrics[0]) == ["iteration", "train_error", "test_error", "seconds"]
    assert "iteration 5/5" in finished.stderr
    assert "\x1b" not in finished.stderr

    summary, logs = summary_of(tmp_path), "".join(log.read_text() for log in tmp_path.glob("logs/*"))
    counts = re.findall(r"shard \d+: ([\d,]+) train rows, ([\d,]+) test rows", logs)
    assert len(counts) == logs.count("100% read") == summary["shards"]
    assert [sum(int(n.replace(",", "")) for n in side) for side in zip(*counts, strict=True)] == [
        summary["rows"]["train"],
        summary["rows"]["test"],
    ]

    model = (tmp_path / "model.safetensors").read_bytes()
    guagua("run", tmp_path / "job.yaml", "--workers", 1)
    assert "--overwrite" in guagua("run", tmp_path / "job.yaml", "-Dseed=1", status=2).stderr
    assert (tmp_path / "model.safetensors").read_bytes() == model
    guagua("run", tmp_path / "job.yaml", "-Diterations=4", "--overwrite")
    assert summary_of(tmp_path)["train_error"] == metrics[4]["train_error"]


def test_a_failed_jobs_folder_is_free_for_the_corrected_job(tmp_path):
    (tmp_path / "rows").write_text("0,1\n1,2\n0,3\n1,-\n")
    arguments = ("run", "-i", tmp_path / "rows", "-o", tmp_path / "out")
    assert "rows:4: column 1 holds '-'" in guagua(*arguments, status=1).stderr
    guagua(*arguments, "-Dinput.missing=-")
    assert summary_of(tmp_path / "out")["missing"] == {"column_1": 1}


def test_a_users_own_job_file_is_not_overwritten(tmp_path, table):
    (tmp_path / "job.yaml").write_text("iterations: 1  # mine\n")
    guagua("run", tmp_path / "job.yaml", "-i", table, "-o", tmp_path, status=2)
    assert (tmp_path / "job.yaml").read_text() == "iterations: 1  # mine\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "there is no input"),
        (["run", "-i", "absent"], "no file matches"),
        (["run", "absent.yaml"], "cannot read the job file"),
        (["run", "--workers", "0"], "--workers: cluster.workers is '0'"),
        (["run", "-Dseed"], "write -D key=value"),
        (["check", "-Dprogram=jungle"], "unknown program"),
        (["predict", "absent", "-i", "x"], "there is no model"),
        (["train"], "No such command"),
    ],
)
def test_wrong_usage_exits_with_2_and_leaves_nothing(tmp_path, arguments, message):
    assert message in guagua(*arguments, status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_check_shows_the_job_columns_shards_and_memory_without_training(tmp_path, table):
    settings = defined(input__ignore="x3", input__shard_bytes="100KiB", memory__limit="50KiB")
    printed = guagua("check", "-i", table, "--workers", 2, *settings, cwd=tmp_path).stdout
    for expected in (
        r"Optimizer: rprop",
        r"0 +label +label",
        r"4 +x3 +ignored",
        r"1 +x0 +feature +number +0.0% +-3\.\d+ to 3\.",
        r"Shards: 5,",
        r"100 KiB for 2 workers",
        "go to disk",
    ):
        assert re.search(expected, printed)
    assert int(re.search(r"about ([\d,]+) rows", printed)[1].replace(",", "")) == pytest.approx(
        6000, rel=0.02
    )
    assert not list(tmp_path.iterdir())


def test_a_terminal_gets_bars(tmp_path, table, spawn):
    ours, theirs = pty.openpty()
    job = spawn(
        "run",
        "-i",
        table,
        "-o",
        tmp_path,
        "-Diterations=7",
        stderr=theirs,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "100"},
    )
    os.close(theirs)
    screen = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while more := terminal.read(4096):
            screen += more
    assert job.wait(60) == 0
    assert "━" in screen.decode()
    assert "7/7  train 0." in screen.decode()


def test_output_within_the_input_is_refused_unless_readers_skip_it(tmp_path, table):
    (tmp_path / "rows.csv").write_bytes(table.read_bytes())
    assert "would be read next time" in guagua("run", "-i", tmp_path, "-o", tmp_path / "m", status=2).stderr
    for _ in range(2):
        guagua("run", "-i", ".", "-Diterations=1", cwd=tmp_path)
    assert summary_of(tmp_path / "guagua-out/run-2")["rows"]["read"] == 6000


def test_check_finds_a_bad_row(tmp_path):
    (tmp_path / "rows").write_text("y,a,b\n0,1\n1,2,3\n0,4,5\n")
    assert "rows:2: " in guagua("check", "-i", tmp_path / "rows", status=1).stderr
