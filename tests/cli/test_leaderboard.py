"""A search's trials show in the progress, the status, the summary and the report."""

import json
import os
import pty
import re
import shlex
from contextlib import suppress
from pathlib import Path

import pytest

from guagua_py.cli import progress_display
from guagua_py.cli.text.summary import summary_text
from guagua_py.config.resolve import resolve
from guagua_py.config.sources import from_definitions
from guagua_py.models.report import charts
from guagua_py.models.report.leaderboard import parse_leaderboard
from guagua_py.models.report.search_results import repeating_options
from guagua_py.models.report.trial_chart import trial_chart
from guagua_py.runtime.output.folder import OutputFolder
from guagua_py.runtime.output.remote_mirror import RemoteMirror
from tests.cli.staged_search import made_trials
from tests.support import PROGRAMS, defined, guagua, make_job, run_here, write_rows

SEARCH = f"{Path(__file__).with_name('staged_search.py')}:StagedSearch"
HEADER = r"trial +validation log loss +iterations +status +settings"
BEST = r"2 +0\.30000 +200 +done +model\.l2=0\.002 model\.hidden=16,4 params\.note=a b"


@pytest.fixture
def numbers(tmp_path):
    return write_rows(tmp_path / "numbers", [[1], [2]])


def searched(numbers, trials):
    output = numbers.with_name("out")
    return output, run_here(
        numbers, program=SEARCH, params__trials=trials, iterations=2, output=output
    ).summary


def test_the_summary_has_the_best_trials_the_blend_and_the_folds(numbers):
    text = summary_text(searched(numbers, 12)[1], "out")
    lines = [re.sub("  +", " | ", line) for line in text.splitlines()]
    assert lines[0] == "trial | validation log loss | weight | iterations | status | settings"
    assert lines[1] == "2 | 0.30000 | 75.0% | 200 | done | model.l2=0.002 model.hidden=16,4 params.note=a b"
    assert lines[6].startswith("4 | 1.0000e+30 | 25.0%")
    assert lines[7] == "of 12 trials: 8 done, 1 failed, 3 stopped as poor"
    assert re.fullmatch(r"trial 3 \(.*\) failed: no luck <script>.*\[red\]\\x1b\[2J", lines[8])
    assert lines[10:14] == [
        "best trial | -D model.l2=0.002 -D model.hidden=16,4 -D 'params.note=a b'",
        "model | an ensemble of 6 models",
        "3-fold AUC | 0.9000 ± 0.0100",
        "3-fold RMSE | 20000 ± 1000",
    ]


@pytest.mark.parametrize(
    "settings",
    [
        {"program": "gbdt", "model.l2": 1e-7, "stop.patience": None},
        {"model.hidden": [], "search.predictions": True},
        {"model.hidden": [64, 32], "input.label_map": {"it's": "a b"}},
    ],
)
def test_the_printed_options_give_a_job_the_best_settings(settings):
    words = shlex.split(repeating_options([{"settings": settings, "value": 1.0, "status": "done"}]))
    assert set(words[::2]) == {"-D"}
    assert resolve(from_definitions(words[1::2])) == make_job(**settings)


def test_a_lone_trial_or_a_programs_own_entries_make_no_leaderboard(numbers):
    summary = searched(numbers, 3)[1]
    lone = summary_text(summary | {"trials": [summary["trials"][0] | {"settings": {}}]}, "out")
    assert "trial" not in lone
    assert "3-fold AUC" in lone
    own = {"trials": [{"metric": "mine"}], "cv": {"auc": 0.5}, "ensemble": [1]}
    assert summary_text(summary | own, "out").startswith("ran ")
    for content in (None, b"{", b"[]", b'{"version": 1, "metric": "auc", "trials": [1, 2]}'):
        assert parse_leaderboard(content) is None


@pytest.mark.parametrize("count", [3, 200])
def test_the_report_draws_each_trial_and_keeps_settings_as_text(numbers, count):
    output, _ = searched(numbers, count)
    guagua("report", output)
    page = (output / "report.html").read_text()
    drawn = re.findall(r'<polyline class="(\w+)" points="[-\d., ]+"><title>trial (\d+)', page)
    assert len(drawn) == count - 1
    assert drawn[-1] == ("line1", "2")
    leaderboard, folds = re.findall(r"<table>.*?</table>", page, re.DOTALL)
    assert leaderboard.count("<tr>") == 1 + count
    assert re.findall(r'class="n">([\d.]+)', folds) == [
        "0.8900",
        "19000",
        "0.9000",
        "20000",
        "0.9100",
        "21000",
    ]
    assert "&lt;script&gt;document.title" in page
    assert not re.search("<script|\x1b|trials done", page)


def test_a_trial_that_diverges_does_not_flatten_the_other_curves():
    trials = made_trials(20)
    next(trial for trial in trials if trial["number"] == 4)["curve"].pop()
    chart = trial_chart(trials).chart
    ends = [float(chart.lines[str(trial["number"])].rpartition(",")[2]) for trial in trials[:10]]
    assert all(charts.TOP <= end <= charts.BOTTOM for end in ends)
    assert ends[0] - ends[-1] > (charts.BOTTOM - charts.TOP) / 4


def test_an_early_peak_of_the_best_trial_is_in_the_chart():
    curve = [[1, 0.5], [2, 0.9], *([n, 0.8] for n in range(3, 53))]
    chart = trial_chart([{"number": 1, "value": 0.9, "curve": curve}]).chart
    peak = chart.lines["1"].split()[1]
    assert charts.TOP <= float(peak.partition(",")[2]) < charts.BOTTOM


def test_plain_progress_repeats_the_leaderboard_seldom_and_only_if_it_has_changed(
    numbers, capsys, monkeypatch
):
    output, _ = searched(numbers, 12)
    now = [0.0]
    monkeypatch.setattr(progress_display.time, "monotonic", lambda: now[0])
    lines = progress_display._ProgressLines(invite_workers=False)
    lines.listening(output / "join.json", 1, is_mirrored=False)
    printed = []
    for now[0] in (5, 31, 40, 100):
        lines.iterated({"iteration": 7, "validation_auc": None, "trials_done": 2, "trials": 12}, 100)
        printed.append(capsys.readouterr().err)
    assert printed[0] == "iteration 7/100  trials 2/12\n"
    assert ["of 12 trials" in text for text in printed] == [False, True, False, False]


def test_a_terminal_and_the_status_show_the_leaderboard_while_the_job_runs(numbers, spawn, tmp_path):
    ours, theirs = pty.openpty()
    output = tmp_path / "out"
    settings = defined(program=SEARCH, iterations=2, params__trials=3, params__go=tmp_path / "go")
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
    job = spawn("run", "-i", numbers, "-o", output, "--workers=1", *settings, stderr=theirs, env=environment)
    os.close(theirs)
    screen = b""
    with open(ours, "rb", buffering=0) as terminal:
        while b"document.title" not in screen:
            screen += terminal.read(4096)
        status = guagua("status", output).stdout
        as_json = json.loads(guagua("status", output, "--json").stdout)
        (tmp_path / "go").touch()
        with suppress(OSError):
            while more := terminal.read(4096):
                screen += more
    assert job.wait(60) == 0
    assert re.search(f"{HEADER}\\s+{BEST}", screen.decode())
    assert re.search(f"running.*{HEADER}\n{BEST}.*trial 3 .* failed: no luck", status, re.DOTALL)
    assert [trial["number"] for trial in as_json["leaderboard"]["trials"]] == [2, 1, 3]
    assert "curve" not in as_json["leaderboard"]["trials"][0]


def test_the_next_job_in_the_folder_removes_the_leaderboard(numbers):
    output, _ = searched(numbers, 3)
    assert (output / "leaderboard.json").exists()
    run_here(numbers, program=f"{PROGRAMS}:Mean", iterations=1, output=output, overwrite=True)
    assert not (output / "leaderboard.json").exists()


def test_a_mirror_brings_the_leaderboard_along_and_removes_it(numbers, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    remote, _ = searched(numbers, 3)
    mirror = RemoteMirror(str(remote), timeout_s=60)
    mirror.local_path.mkdir(parents=True)
    mirror.pull(with_checkpoints=False)
    assert parse_leaderboard((mirror.local_path / "leaderboard.json").read_bytes())
    OutputFolder(mirror.local_path, mirror).start_afresh(make_job(input__paths=numbers), overwrite=True)
    mirror.close()
    assert not (remote / "leaderboard.json").exists()
