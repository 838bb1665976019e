"""A value from `context.share` travels once, is stored once, and stands in for its references."""

import json
import os
import re
import secrets
import shutil
import signal
from collections import Counter

import numpy as np
import pytest

import guagua_py as gg
from guagua_py.filenames import checkpoint_files
from guagua_py.runtime.master.server import Server
from guagua_py.runtime.output import checkpoints
from guagua_py.runtime.output.folder import OutputFolder
from guagua_py.serialization.tensor_file import TensorFile
from guagua_py.storage import store_for
from tests.sample_programs import STEP_BYTES, Boosts, Mean
from tests.support import PATIENCE_S, PROGRAMS, dotted, guagua, needs_services, run_here, write_rows

BOOSTS = {"program": f"{PROGRAMS}:Boosts", "input.shard_bytes": 40, "iterations": 4, "checkpoint.every": 1}


@pytest.fixture
def numbers(tmp_path):
    return write_rows(tmp_path / "numbers", [[n] for n in range(50)])


def run_on_workers(numbers, workers=1, **settings):
    own = {"input.paths": numbers, "output": numbers.parent / "out", "cluster.workers": workers}
    return gg.run(**BOOSTS | own | dotted(settings))


def shared_files(out):
    return sorted(out.glob("checkpoints/shared-*"))


def steps_of(state):
    return [tree["step"][0] for tree in state["trees"]]


def expected_steps(iterations, first_guess=1.0):
    """Each step closes half of the distance to the mean of the doubled numbers."""
    return [(49 - first_guess) / 2**n for n in range(1, iterations + 1)]


def test_update_sees_references_and_every_other_hook_sees_values(numbers):
    seen = {}

    class Watches(gg.Interceptor):
        def __init__(self, name):
            self.name = name

        def after_job(self, value, context):
            seen[self.name] = steps_of(value)

    class Notes(Boosts):
        def update(self, state, total, context):
            seen["update"] = state
            seen["names"] = list(context.shared)
            with pytest.raises(TypeError):
                context.shared["first"] = 0
            return super().update(state, total, context)

    interceptors = {"master": [Watches("master")], "worker": [Watches("worker")]}
    result = run_here(numbers, program=Notes, iterations=2, interceptors=interceptors)
    assert seen["update"] == {"first": {"@shared": "first"}, "trees": [{"@shared": "tree1"}]}
    assert seen["names"] == ["scale", "first", "tree1"]
    assert seen["master"] == seen["worker"] == expected_steps(2)
    assert steps_of(result.state) == steps_of(result.model.state) == expected_steps(2)
    assert (result.summary["guess"], result.summary["rows_below"]) == (37, 19)


def test_a_shared_value_is_a_read_only_copy_and_may_refer_to_earlier_ones(numbers):
    class Nests(Mean):
        def start(self, context):
            own = np.zeros(2)
            inner = context.share("inner", own)
            own += 1
            assert context.share("inner", np.zeros(2)) == inner
            assert not context.shared["inner"].flags.writeable
            return {"guess": 0.0, "outer": context.share("outer", [inner])}

    result = run_here(numbers, program=Nests, iterations=0)
    assert result.state["outer"][0].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("start", "said"),
    [
        (lambda context: [context.share("a", n) for n in (1, 2)], "'a' is already shared, with another"),
        (lambda context: context.share(3, 1), "not the name 3"),
        (lambda context: context.share("a", {1}), "the shared value 'a' is of type set"),
        (lambda context: [context.share("a", 1), {"@shared": "b"}], "reference to 'b', but this job has"),
    ],
)
def test_a_slip_in_sharing_is_named(numbers, start, said):
    with pytest.raises(gg.JobError, match=said):
        run_here(numbers, program=type("Slips", (Mean,), {"start": lambda _, context: start(context)}))


def test_early_stopping_keeps_the_values_of_the_best_state(numbers):
    class Worsens(Boosts):
        def update(self, state, total, context):
            context.report(error=abs(context.iteration - 3))
            return super().update(state, total, context)

    assert steps_of(run_here(numbers, program=Worsens, stop__patience=2).state) == expected_steps(2)


def test_check_program_passes_a_sharing_program_and_looks_behind_the_references(numbers):
    class SharesNoise(Mean):
        def update(self, state, total, context):
            return state | {"noise": context.share(f"noise{context.iteration}", os.urandom(8))}

    gg.testing.check_program(Boosts, input={"paths": numbers})
    with pytest.raises(AssertionError, match="after iteration 1 differs when run a second time"):
        gg.testing.check_program(SharesNoise, input={"paths": numbers})


@pytest.mark.slow
def test_a_value_travels_once_to_each_worker_and_is_stored_once(numbers, monkeypatch):
    sent_bytes = Counter()
    send = Server.send

    def count_and_send(server, worker, message, payload=()):
        if not message.HasField("setup"):
            sent_bytes[worker] += sum(map(len, payload))
        send(server, worker, message, payload)

    monkeypatch.setattr(Server, "send", count_and_send)
    result = run_on_workers(numbers, 2, iterations=6, checkpoint__every=2)
    assert steps_of(result.state) == expected_steps(6)
    assert [count // STEP_BYTES for count in sent_bytes.values()] == [6, 6]
    sizes = sorted(path.stat().st_size // STEP_BYTES for path in shared_files(result.output))
    assert sizes == [0, 0, 2, 2, 2]  # the survey's, the start's, and one for each two iterations
    assert all(path.stat().st_size < STEP_BYTES for _, path in checkpoint_files(result.output))
    assert steps_of(checkpoints.latest(result.output).progress.final_state()) == expected_steps(6)


@pytest.mark.slow
def test_a_finished_job_gives_the_values_under_resume(numbers):
    run_on_workers(numbers)
    assert steps_of(run_on_workers(numbers, resume=True).state) == expected_steps(4)


@pytest.mark.slow
def test_lost_or_foreign_values_cost_one_checkpoint_and_a_fresh_start_deletes_them(numbers, caplog):
    out = run_on_workers(numbers).output
    files = [out / "checkpoints" / name for name in checkpoints.latest(out).progress.shared_files]
    shutil.copy(files[-2], files[-1])
    assert checkpoints.latest(out).progress.iteration == 3
    assert "holds the shared values of another job" in caplog.text
    files[-1].unlink()
    written = [path.stat().st_mtime_ns for path in files[:-1]]
    further = run_on_workers(numbers, resume=True, iterations=5)
    assert (further.summary["resumed_from"], steps_of(further.state)) == (3, expected_steps(5))
    assert [path.stat().st_mtime_ns for path in files[:-1]] == written

    run_on_workers(numbers, program=Mean, overwrite=True)
    assert not shared_files(out)
    newest = checkpoint_files(out)[-1][1]
    assert TensorFile.read(newest, [checkpoints.CHECKPOINT], "checkpoint").kind == checkpoints.CHECKPOINT


@pytest.mark.slow
def test_a_remote_folder_gets_the_values_before_the_checkpoint_that_needs_them(numbers, monkeypatch):
    pushed = [set()]

    def push(output, with_logs=False):
        checkpoint = checkpoints.latest(output.path)
        if checkpoint:
            assert pushed[-1].issuperset(checkpoint.progress.shared_files)
        pushed.append({path.name for path in shared_files(output.path)})

    monkeypatch.setattr(OutputFolder, "push", push)
    run_on_workers(numbers)
    assert len(pushed[-1]) == 6


@needs_services
@pytest.mark.slow
@pytest.mark.xdist_group("stores")
def test_a_job_on_hdfs_resumes_with_its_values_and_a_fresh_start_deletes_them(numbers):
    out = f"hdfs://127.0.0.1:8020/{secrets.token_hex(4)}"

    def count_shared_files():
        return sum("/shared-" in entry.path for entry in store_for(out).children(f"{out}/checkpoints"))

    run_on_workers(numbers, output=out, iterations=2)
    further = run_on_workers(numbers, output=out, iterations=3, resume=True)
    assert (further.summary["resumed_from"], steps_of(further.state)) == (2, expected_steps(3))
    assert count_shared_files() == 5
    run_on_workers(numbers, output=out, iterations=1, overwrite=True)
    assert count_shared_files() == 3
    assert steps_of(run_on_workers(numbers, output=out, resume=True).state) == expected_steps(4)


def job_file(numbers, faults, **settings):
    params = {"faults": faults, "marks": str(numbers.parent)}
    own = {"input.paths": ["numbers"], "output": "out", "params": params, "cluster.balance": False}
    file = numbers.parent / "job.json"
    file.write_text(json.dumps(BOOSTS | own | dotted(settings)))
    return file


@pytest.mark.slow
def test_new_workers_and_restarted_masters_get_every_value(numbers, tmp_path):
    faults = dict.fromkeys(["start", "compute-2-0", "update-3", "finish"], "SIGKILL")
    guagua("run", job_file(numbers, faults), "--workers", 1)
    assert all((tmp_path / f"fired-{name}").exists() for name in faults)
    run_here(numbers, output=tmp_path / "expected", **BOOSTS)
    models = [(tmp_path / name / "model.safetensors").read_bytes() for name in ("out", "expected")]
    assert models[0] == models[1]


@pytest.mark.slow
def test_a_worker_that_outlives_its_master_keeps_only_the_values_that_are_still_right(
    numbers, tmp_path, spawn
):
    """The first master shares other trees than the second, and dies before it has checkpointed them."""
    job = job_file(numbers, {"update-3": "SIGKILL"}, checkpoint__every=100)
    command = ["master", job, "--workers", 1, "--listen", "127.0.0.1:0", "--resume"]
    worker = spawn("worker", "--join", tmp_path / "out/join.json")
    assert spawn(*command, env=os.environ | {"BOOSTS_RATE": "0.25"}).wait(PATIENCE_S) == -signal.SIGKILL
    guagua(*command)
    assert worker.wait(PATIENCE_S) == 0
    assert steps_of(gg.load_model(tmp_path / "out").state) == expected_steps(4)
    assert sorted((tmp_path / "loads").read_text().split()) == ["0", "1", "2", "3"]
    # The survey's value was checkpointed for certain, and the start's if the writer thread got that far.
    assert re.search("kept [12] shared values", (tmp_path / "out/logs/master.log").read_text())
