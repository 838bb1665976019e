"""A user's own program can count on these behaviours."""

import json
import os
import random
import subprocess
import sys
from typing import ClassVar

import numpy as np
import pytest

import guagua_py as gg
from guagua_py.program import add_up
from tests.sample_programs import Mean
from tests.support import ROOT, dotted, guagua, run_here, write_rows

SMALL_SHARDS = {"input__shard_bytes": 40}


@pytest.fixture
def numbers(tmp_path):
    return write_rows(tmp_path / "numbers", [[n] for n in range(50)])


class Busy(gg.RecordProgram):
    """This program uses all that a context has, except `share`."""

    def load_record(self, data, record, shard):
        shard.count("records")
        data.append(float(record))

    def after_load(self, data, shard):
        return np.array(data)

    def start(self, context):
        return {"largest": context.round(self.largest, combine=self.larger), "draws": [], "_scratch": 1}

    def largest(self, data, message, context):
        return data.max()

    def larger(self, left, right):
        return max(left, right)

    def compute(self, data, state, context):
        context.count("rows seen", len(data))
        if context.iteration >= context.settings.params["votes_from"] + context.shard:
            context.vote_to_halt()
        with context.open("tags.txt") as file:
            file.writelines(f"{context.iteration} {value:g}\n" for value in data)
        return context.random.random()

    def update(self, state, total, context):
        context.count("updates")
        context.report(seen=context.counters["rows seen"])
        return state | {"draws": [*state["draws"], total, context.random.random()]}

    def predict(self, state, rows):
        return {"prediction": [float(row) / state["largest"] for row in rows], "note": ["=1+1"] * len(rows)}


@pytest.mark.slow
def test_workers_and_the_in_process_driver_agree_on_everything(tmp_path, numbers):
    settings = dotted({"input__paths": numbers, "program": Busy, "params": {"votes_from": 2}, **SMALL_SHARDS})
    here = gg.testing.run(output=tmp_path / "here", **settings)
    there = gg.run(output=tmp_path / "there", cluster={"workers": 3, "balance": False}, **settings)
    for result in (here, there):
        assert (result.summary["shards"], result.summary["iterations"]) == (4, 5)
        assert result.summary["stopped"] == "every shard voted"
        assert result.summary["counters"] == {"records": 50, "rows seen": 250, "updates": 5}
        assert [line["seen"] for line in result.metrics] == [50, 100, 150, 200, 250]
        parts = sorted((result.output / "tags").iterdir())
        assert [part.name for part in parts] == [f"part-0000{n}.txt" for n in range(4)]
        assert "".join(part.read_text() for part in parts) == "".join(f"5 {n}\n" for n in range(50))
        assert not (result.output / "_attempts").exists()
    assert len(set(here.state["draws"])) == 10
    assert (tmp_path / "here/model.safetensors").read_bytes() == (
        tmp_path / "there/model.safetensors"
    ).read_bytes()
    assert gg.load_model(tmp_path / "there").state == {"largest": 49, "draws": here.state["draws"]}
    assert all(worker["peak_memory_bytes"] > 10**7 for worker in there.summary["worker_usage"])

    assert there.model.predict(["49", "98"]).tolist() == [1, 2]
    write_rows(tmp_path / "new", [[49], [], [0]])
    printed = guagua(
        "predict",
        tmp_path / "there",
        "-i",
        tmp_path / "new",
        f"-Dprogram={__file__}:Busy",
        env=os.environ | {"PYTHONPATH": str(ROOT)},
    )
    assert "blank 1 row" in printed.stderr
    assert printed.stdout == "prediction,note\n1,'=1+1\n0,'=1+1\n"


def test_a_rerun_leaves_no_part_of_the_last_one_and_no_other_file_is_touched(tmp_path, numbers):
    settings = {"program": Busy, "params": {"votes_from": 0}, "output": tmp_path / "out"}
    run_here(numbers, **settings, **SMALL_SHARDS)
    (tmp_path / "out/tags/part-00009.txt").touch()
    run_here(numbers, overwrite=True, **settings)
    assert sorted(path.name for path in tmp_path.glob("out/tags/*")) == ["part-00000.txt", "part-00009.txt"]


def test_small_integers_do_not_wrap_around_and_text_does_not_add_up():
    assert add_up(np.uint8([200]), np.uint8([200])).tolist() == [400]
    with pytest.raises(ValueError, match="an array of text"):
        add_up(np.array(["a"]), np.array(["b"]))


@pytest.mark.parametrize(
    ("hooks", "said"),
    [
        ({"update": lambda self, state, total, context: None}, "update returned None"),
        ({"update": lambda self, state, total, context: context.report(iteration=7)}, "cannot set iteration"),
        ({"compute": lambda self, data, state, context: context.halt()}, "vote_to_halt"),
        ({"compute": lambda self, data, state: 0}, r"takes 3 positional arguments but 4 were given$"),
        ({"compute": lambda self, data, state, context: np.stack([])}, r"test_contract\.py:\d+, in <lambda>"),
        ({"survey": lambda self, context: context.round(self.compute, {}, max)}, "to combine.*'max' is none"),
    ],
)
def test_a_slip_in_a_hook_is_named(numbers, hooks, said):
    with pytest.raises(gg.JobError, match=said):
        run_here(numbers, program=type("Slips", (Mean,), hooks))


def test_what_the_framework_will_not_use_is_pointed_out(numbers, caplog):
    program = type("Claims", (Mean,), {"finish": lambda *_: {"iterations": -1}})
    assert run_here(numbers, program=program, iterations=2, input__header=True).summary["iterations"] == 2
    assert "input.header has no effect" in caplog.text
    assert "finish returned iterations" in caplog.text


def test_a_shard_without_rows_is_never_computed_and_need_not_vote(tmp_path):
    (tmp_path / "numbers").write_text("3\n" + "\n" * 100 + "0" * 100 + "5\n")
    result = run_here(tmp_path, program=Busy, params={"votes_from": -9}, **SMALL_SHARDS)
    assert (result.summary["shards"], result.summary["iterations"], result.state["largest"]) == (5, 1, 5)


@pytest.mark.parametrize("content", ["", "\n \r\n"])
def test_a_job_without_rows_says_so(tmp_path, content):
    (tmp_path / "numbers").write_text(content)
    with pytest.raises(gg.DataError, match="the input has no rows"):
        run_here(tmp_path, program=Mean)


def test_a_line_that_load_cannot_read_is_named(numbers):
    numbers.write_text(numbers.read_text().replace("37", "x"))
    with pytest.raises(gg.JobError, match=r"load failed on .*numbers:38: ValueError") as raised:
        run_here(numbers, program=Mean, **SMALL_SHARDS)
    assert isinstance(raised.value.__cause__, ValueError)


@pytest.mark.parametrize("odd_one", range(4))
@pytest.mark.parametrize("odd", [np.zeros(1), np.zeros((3, 1)), 0.0, [0, 0, 0]], ids=str)
def test_a_result_of_the_wrong_shape_names_its_shard(numbers, odd_one, odd):
    class Ragged(Mean):
        def compute(self, data, state, context):
            return {"sums": odd if context.shard == odd_one else np.zeros(3)}

    with pytest.raises(gg.JobError, match=rf"shard {odd_one}\b.*result\['sums'\] cannot be added up"):
        run_here(numbers, program=Ragged, **SMALL_SHARDS)


def test_the_master_halts_with_its_reason(numbers):
    class Halts(Mean):
        def update(self, state, total, context):
            if context.iteration == 3:
                context.halt("enough")
            return super().update(state, total, context)

    result = run_here(numbers, program=Halts)
    assert (result.summary["iterations"], result.summary["stopped"]) == (3, "enough")
    assert result.state["guess"] == 24.5 * (1 - 0.5**3)


def test_early_stopping_serves_a_program_that_changes_its_state_in_place(numbers):
    class Climbs(Mean):
        def update(self, state, total, context):
            context.report(score=-abs(state["guess"] - 4))
            state["guess"] += 1
            return state

    result = run_here(numbers, program=Climbs, stop__metric="score", stop__patience=2)
    assert (result.state["guess"], result.summary["iterations"]) == (4, 7)
    with pytest.raises(gg.ConfigError, match="the program reports score; name one"):
        run_here(numbers, program=Climbs, stop__patience=2)


class Notes(gg.Interceptor):
    def __init__(self, name, notes):
        self.name, self.notes = name, notes

    def before_job(self, context):
        self.notes.append(f"{self.name}(")

    def before_iteration(self, value, context):
        self.notes.append(f"{self.name}<{context.iteration}:{value['guess']:g}")

    def after_iteration(self, value, context):
        self.notes.append(f"{value.get('rows', value.get('guess')):g}>{self.name}")

    def after_job(self, value, context):
        self.notes.append(f"{value['guess']:g}){self.name}")


def test_before_hooks_run_in_order_and_after_hooks_reversed(numbers):
    notes = []

    class Watched(Mean):
        master_interceptors: ClassVar = [Notes("A", notes)]

    master, worker = [Notes("B", notes)], [Notes("x", notes), Notes("y", notes)]
    run_here(numbers, program=Watched, iterations=1, interceptors={"master": master, "worker": worker})
    assert " ".join(notes) == (
        "A( B( x( y( A<1:0 B<1:0 x<1:0 y<1:0 50>y 50>x 12.25>B 12.25>A 12.25)y 12.25)x 12.25)B 12.25)A"
    )


@pytest.mark.slow
def test_code_in_files_and_the_modules_beside_them_reach_workers_elsewhere(tmp_path, table, spawn):
    (tmp_path / "factors.py").write_text("def nothing():\n    return 0\n")
    (tmp_path / "own.py").write_text(
        "import factors, guagua_py as gg\n"
        "def freeze(gradient, weights): return gradient * factors.nothing()\n"
        "class Counts(gg.Interceptor):\n"
        "    def after_iteration(self, value, context): context.count('calls', 1 + factors.nothing())\n"
    )
    (tmp_path / "job.yaml").write_text(
        "program: logistic\niterations: 2\ninput: {shard_bytes: 200KB}\n"
        "update: {processors: [own.py:freeze]}\n"
        "interceptors: {master: [own.py:Counts], worker: [own.py:Counts]}\n"
    )
    spawn("worker", "--join", tmp_path / "out/join.json", cwd="/")
    guagua("master", tmp_path / "job.yaml", "-i", table, "-o", tmp_path / "out", "--workers", 1)
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["counters"] == {"calls": 2 * (1 + summary["shards"])}
    assert not gg.load_model(tmp_path / "out").weights.any()


@pytest.mark.slow
def test_a_class_without_a_file_is_shipped(numbers):
    code = (
        "import guagua_py as gg\n"
        "class Lines(gg.RecordProgram):\n"
        "    def load_record(self, data, record, shard): data.append(record)\n"
        "    def start(self): return 0\n"
        "    def compute(self, data, state, context): return len(data)\n"
        "    def update(self, state, total, context): return total\n"
        f"print(gg.run(program=Lines, input={{'paths': '{numbers}'}}, iterations=1).model.state)"
    )
    assert subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, check=True).stdout == b"50\n"


class Unseeded(Mean):
    def compute(self, data, state, context):
        return super().compute(data + random.random(), state, context)


class SpoilsItsData(Mean):
    def compute(self, data, state, context):
        data *= 0.5
        return super().compute(data, state, context)


class LeansOnItsCache(Mean):
    def compute(self, data, state, context):
        first = context.cache.setdefault("first", state["guess"])
        return super().compute(data + first, state, context)


class RemembersOnTheWorker(Mean):
    def compute(self, data, state, context):
        self.first = getattr(self, "first", data[0])
        return super().compute(data + self.first, state, context)


class RemembersOnTheMaster(Mean):
    def update(self, state, total, context):
        self.rate = getattr(self, "rate", 1) / 2
        return {"guess": state["guess"] + self.rate * total["error"] / total["rows"]}


class KeepsWhatStartMade(Mean):
    def start(self):
        self.made = 1
        return super().start()

    def update(self, state, total, context):
        return {"guess": self.made}


@pytest.mark.parametrize(
    ("program", "said"),
    [
        (Unseeded, "after iteration 1 differs when run a second time"),
        (SpoilsItsData, "after iteration 1 differs when its computes are repeated"),
        (LeansOnItsCache, "after iteration 2 differs when its caches are dropped"),
        (RemembersOnTheWorker, "differs when its shards move"),
        (RemembersOnTheMaster, "after iteration 2 differs when resumed after iteration 1"),
        (KeepsWhatStartMade, "fails when resumed after iteration 0: AttributeError"),
    ],
)
def test_check_program_names_each_kind_of_impurity(numbers, program, said):
    gg.testing.check_program(Busy, input={"paths": numbers}, params={"votes_from": 0})
    with pytest.raises(AssertionError, match=said):
        gg.testing.check_program(program, input={"paths": numbers})
