"""A job resumes from its checkpoints after all its processes have ended."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest

import guagua_py as gg
from guagua_py.filenames import checkpoint_files
from guagua_py.runtime.output.checkpoints import CHECKPOINT
from guagua_py.serialization.tensor_file import TensorFile
from tests.support import (
    GUAGUA,
    PATIENCE_S,
    dotted,
    guagua,
    made_rows,
    needs_namespaces,
    run_here,
    write_rows,
)


class Stops(gg.Interceptor):
    """This interrupts the master alone, as Ctrl-C would."""

    at = None

    def before_iteration(self, value, context):
        if context.iteration == Stops.at:
            raise KeyboardInterrupt


@pytest.fixture
def rows(tmp_path):
    return write_rows(tmp_path / "rows.csv", made_rows(600, 6))


def run(rows, workers=1, **settings):
    common = {"input__paths": rows, "input__shard_bytes": 8000, "output": rows.parent / "out"}
    return gg.run(resume=True, cluster={"workers": workers}, **dotted(common | settings))


def without_times(metrics):
    return [{name: value for name, value in line.items() if "seconds" not in name} for line in metrics]


@pytest.mark.parametrize(
    "settings",
    [
        {"update__rule": "adam", "update__decay": 0.9, "update__batch_fraction": 0.5, "model__dropout": 0.1},
        {"stop__patience": 9, "model__l2": 0, "iterations": 200},
        {"program": "logistic", "model__l1": 0.001},
        {"update__strategy": "diloco", "local__batch_size": 16},
    ],
    ids=["schedule", "early stopping", "lbfgs", "diloco"],
)
@pytest.mark.slow
def test_an_interrupted_job_goes_on_exactly_on_other_workers(rows, settings, monkeypatch):
    settings = {"iterations": 12, "interceptors__master": [Stops], **settings}
    expected = run_here(rows, input__shard_bytes=8000, **settings)
    at = expected.summary["iterations"] - 2
    monkeypatch.setattr(Stops, "at", at)
    with pytest.raises(KeyboardInterrupt):
        run(rows, **settings)
    monkeypatch.setattr(Stops, "at", None)
    found = run(rows, 2, **settings)
    assert found.summary["resumed_from"] == at - 1
    assert found.model.to_bytes() == expected.model.to_bytes()
    assert without_times(found.metrics) == without_times(expected.metrics)


@pytest.mark.slow
def test_a_finished_job_is_left_alone_or_taken_further_and_a_change_is_refused_by_name(rows, caplog):
    out = rows.parent / "out"
    first = run(rows, iterations=7, checkpoint__every=3)
    assert [iteration for iteration, _ in checkpoint_files(out)] == [6, 7]
    written = {path: path.stat().st_mtime_ns for path in out.rglob("*")}
    assert np.array_equal(run(rows, iterations=7).state["weights"], first.state["weights"])
    for settings, said in [
        ({"model__hidden": [4]}, r"model.hidden was \[32\] and is now \[4\]"),
        ({"params": {"new": 1}}, "params.new was null and is now 1"),
        ({"iterations": 6}, "iterations is 6, and it has run 7"),
    ]:
        with pytest.raises(gg.ConfigError, match=said):
            run(rows, **settings)
    assert {path: path.stat().st_mtime_ns for path in out.rglob("*")} == written

    newest = checkpoint_files(out)[-1][1]
    newest.write_bytes(newest.read_bytes()[:-1] + b"?")
    further = run(rows, iterations=11, memory__limit=0)
    assert "iteration-00000007.safetensors is damaged" in caplog.text
    assert further.summary["resumed_from"] == 6
    expected = run_here(rows, input__shard_bytes=8000, iterations=11)
    assert further.model.to_bytes() == expected.model.to_bytes()
    assert without_times(further.metrics) == without_times(expected.metrics)

    os.utime(rows, (0, 86_400 * 400))
    with pytest.raises(gg.ConfigError, match=r"rows\.csv was written again at 1971"):
        run(rows, iterations=12)
    write_rows(rows, made_rows(500, 6))
    with pytest.raises(gg.ConfigError, match=r"rows\.csv had [\d,]+ bytes and has"):
        run(rows, iterations=12)


@pytest.mark.slow
def test_unfinished_work_is_not_lost_to_a_forgotten_flag_and_torn_checkpoints_cost_only_time(
    rows, monkeypatch
):
    settings = {"iterations": 5, "interceptors__master": [Stops]}
    out = rows.parent / "out"
    monkeypatch.setattr(Stops, "at", 4)
    with pytest.raises(KeyboardInterrupt):
        run(rows, **settings)
    assert (
        "cut short after iteration 3; pass --resume" in guagua("run", "-i", rows, "-o", out, status=2).stderr
    )
    assert "needs the job's folder" in guagua("run", "-i", rows, "--resume", status=2).stderr
    monkeypatch.setattr(Stops, "at", None)
    for _, path in checkpoint_files(out):
        path.write_bytes(path.read_bytes()[:100])
    found = run(rows, **settings)
    assert (found.summary["resumed_from"], len(found.metrics)) == (None, 5)


@pytest.mark.slow
def test_a_copied_folder_resumes_in_its_own_place_and_a_failure_keeps_its_checkpoints(rows, caplog):
    out, copy = rows.parent / "out", rows.parent / "copy"
    run(rows, iterations=3)
    shutil.copytree(out, copy)
    (copy / "metrics.jsonl").unlink()
    assert gg.run(copy / "job.yaml", resume=True, iterations=4, cluster={"workers": 1}).output == copy
    assert "has lost the lines of iterations 1 to 3" in caplog.text
    assert checkpoint_files(out)[-1][0] == 3

    (out / "_SUCCESS").unlink()
    (out / "status.json").write_text('{"status": "failed"}')
    with pytest.raises(gg.ConfigError, match="cut short after iteration 3"):
        gg.run(out / "job.yaml")


def test_any_plain_value_is_stored_whole_and_a_newer_format_is_refused(tmp_path):
    arrays = [
        np.array(["é", "bc"]),
        np.array(3.5),
        np.zeros((0, 2)),
        np.array([1j]),
        np.array([True]),
        np.arange(3, dtype=">i2"),
    ]
    value = {
        "z": arrays,
        "a": {"z": b"\xff", "__metadata__": arrays[1], "\ud800": [None, 10**30, float("inf")]},
    }
    file = tmp_path / "stored"
    file.write_bytes(TensorFile.of_value(CHECKPOINT, value).to_bytes())
    assert repr(TensorFile.read(file, [CHECKPOINT], "checkpoint").value()) == repr(value)
    file.write_bytes(TensorFile(CHECKPOINT._replace(version=99), {}, {}).to_bytes())
    with pytest.raises(gg.DataError, match="format version 99; upgrade"):
        TensorFile.read(file, [CHECKPOINT], "checkpoint")


@needs_namespaces
@pytest.mark.slow
def test_a_full_disk_is_told_early_or_leaves_the_last_checkpoint_to_go_on_from(tmp_path, rows):
    (tmp_path / "fill.py").write_text(
        "import os, guagua_py as gg\n"
        "class Fills(gg.Interceptor):\n"
        "    def before_iteration(self, value, context):\n"
        "        if context.iteration == 5 and 'FILL' in os.environ:\n"
        "            os.system('cat /dev/zero >disk/filler 2>/dev/null')\n"
    )
    script = """
        mkdir disk; mount -t tmpfs -o size=2m none disk
        "$@" -o disk/large -Dmodel.hidden=200,200 2>large.txt; rm -r disk/large
        FILL=1 "$@" -o disk/out 2>full.txt
        rm disk/filler; "$@" -o disk/out; cp -r disk/out .
        mount -o remount,ro disk; "$@" -o disk/other 2>readonly.txt; echo $? >>readonly.txt
    """
    job = ["run", "-i", rows, "--resume", "--workers=1", "-Diterations=40", "-Dcheckpoint.every=1"]
    job += ["-Dinterceptors.master=fill.py:Fills"]
    subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "sh", *GUAGUA, *job],
        cwd=tmp_path,
        check=True,
        timeout=PATIENCE_S,
    )
    said = {name: (tmp_path / f"{name}.txt").read_text() for name in ("large", "full", "readonly")}
    assert "the checkpoints and the model need about" in said["large"]
    assert "No space left on device; make room, then go on with --resume" in said["full"]
    assert said["readonly"].endswith("for output: Read-only file system\n2\n")
    assert "Traceback" not in "".join(said.values())
    assert 3 <= json.loads((tmp_path / "out/summary.json").read_text())["resumed_from"] < 40
    assert gg.load_model(tmp_path / "out").to_bytes() == run_here(rows, iterations=40).model.to_bytes()
