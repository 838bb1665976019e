"""What the operating system refuses, and what a crash has damaged, gives a message and no traceback."""

import fcntl
import json
import os
import shutil
import subprocess
import sys

import pytest

import guagua_py as gg
from tests.support import GUAGUA, PATIENCE_S, guagua, made_rows, run_here, write_rows

NOT_UTF8 = os.fsdecode(b"caf\xe9")
TOO_LONG = "x" * 300


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("rows") / "rows.csv", made_rows(100, 3))


@pytest.fixture(scope="module")
def finished(rows):
    return gg.run(input={"paths": rows}, iterations=3, output=rows.parent / "out").output


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "out")


def in_shell(script, *arguments):
    """Run a script in which "$@" is the `guagua` command with these arguments."""
    command = ["bash", "-c", script, "bash", *GUAGUA, *map(str, arguments)]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert "Traceback" not in ended.stderr
    assert "Exception ignored" not in ended.stderr
    return ended


@pytest.mark.slow
@pytest.mark.parametrize("script", ['"$@" <&- >&- 2>&-', '"$@" &>/dev/full', 'set -o pipefail; "$@" |& true'])
def test_training_goes_on_without_its_streams(script, rows, finished, tmp_path):
    assert in_shell(script, "run", "-i", rows, "-o", tmp_path, "-Diterations=3").returncode == 0
    assert (tmp_path / "model.safetensors").read_bytes() == (finished / "model.safetensors").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(("script", "said"), [('"$@" >&-', "Bad file"), ('"$@" >/dev/full', "No space")])
def test_a_result_that_cannot_be_printed_is_an_error(script, said, finished):
    ended = in_shell(script, "status", finished)
    assert ended.returncode == 1
    assert ended.stderr.startswith(f"error: standard output: {said}")


@pytest.mark.slow
def test_a_folder_without_permission_is_named(out):
    # In a user namespace of its own, root too is bound by permissions.
    script = 'unshare -U "$@"' if os.getuid() == 0 else '"$@"'
    out.chmod(0)
    try:
        for command in (["status"], ["report"], ["check", "-i"]):
            said = in_shell(script, *command, out).stderr
            assert f"{out}" in said
            assert ": Permission denied; change its permissions" in said
    finally:
        out.chmod(0o700)


@pytest.mark.slow
def test_a_deleted_working_folder_is_named(tmp_path):
    script = f'cd {tmp_path} && rmdir {tmp_path} && "$1" -m guagua_py status .'
    assert "the working folder has been deleted" in in_shell(script).stderr


@pytest.mark.parametrize("command", [["status"], ["report"], ["check", "-i"]])
def test_too_long_a_name_is_named(command):
    assert "File name too long; use a shorter name" in guagua(*command, TOO_LONG, status=1).stderr


@pytest.mark.slow
def test_the_longest_name_can_be_written(finished, tmp_path):
    guagua("export", finished, "--format", "pmml", "-o", tmp_path / ("x" * 255))
    assert os.listdir(tmp_path) == ["x" * 255]


@pytest.mark.slow
def test_a_name_that_is_not_utf8_is_read_and_shown_escaped(rows, finished, tmp_path):
    odd = tmp_path / f"{NOT_UTF8}\x1b.csv"
    shutil.copy(rows, odd)
    guagua("run", "-i", odd, "-o", tmp_path / NOT_UTF8, "-Diterations=3")
    assert gg.load_model(tmp_path / NOT_UTF8).to_bytes() == gg.load_model(finished).to_bytes()
    odd_scratch = os.environ | {"TMPDIR": str(tmp_path / NOT_UTF8)}
    guagua("run", tmp_path / NOT_UTF8 / "job.yaml", "--resume", "-Diterations=4", env=odd_scratch)
    odd.write_text(rows.read_text() + "1,2\n")
    with pytest.raises(gg.DataError, match=r"caf\\xe9\\x1b\.csv:102"):
        run_here(odd)


@pytest.mark.slow
@pytest.mark.parametrize("content", ["", '{"sta', "[]", "{}", '{"status": "done", "master": 1}'])
def test_a_damaged_status_is_named(out, content):
    (out / "status.json").write_text(content)
    said = guagua("status", out, status=1).stderr
    assert "status.json" in said
    assert "is damaged" in said


@pytest.mark.slow
@pytest.mark.parametrize("line", [b"\0\0\xff", b"[1]", b"{}", b'{"iteration": "2"}'])
def test_the_sound_lines_of_damaged_metrics_are_used(out, line):
    first, _, third = (out / "metrics.jsonl").read_bytes().splitlines()
    (out / "metrics.jsonl").write_bytes(b"\n".join([first, line, third, b""]))
    assert "metrics.jsonl is damaged in line 2" in guagua("report", out).stderr
    assert gg.run(out / "job.yaml", resume=True).metrics == [json.loads(first), json.loads(third)]


@pytest.mark.slow
def test_a_damaged_summary_is_named_and_a_resume_writes_it_anew(out, finished):
    (out / "summary.json").write_text('{"test": 1, "rows": 1}')
    (out / "details.json").write_text("[]")
    assert "is damaged" in guagua("report", out, status=1).stderr
    expected = json.loads((finished / "summary.json").read_text())
    assert gg.run(out / "job.yaml", resume=True).summary["test"] == expected["test"]


@pytest.mark.slow
@pytest.mark.parametrize("module", ["click", "numpy"])
def test_ctrl_c_during_an_import_that_swallows_it_ends_the_command(module, rows):
    script = f"""
import os, signal, sys
from guagua_py.cli.main import main

class Interrupts:
    def find_spec(name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except BaseException:
                pass

sys.meta_path.insert(0, Interrupts)
main()
"""
    command = [sys.executable, "-c", script, "worker", "--join", rows.parent / "absent"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert (ended.returncode, ended.stderr.splitlines()[-1]) == (130, "interrupted")
    assert "Traceback" not in ended.stderr


def test_an_export_goes_into_a_pipe_and_does_not_replace_it(finished, tmp_path):
    expected = gg.load_model(finished).export("pmml")
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, len(expected))
        guagua("export", finished, "--format", "pmml", "-o", pipe)
        assert reader.read() == expected
    assert guagua("export", finished, "--format", "pmml", "-o", "-", cwd=tmp_path).stdout == expected.decode()
    assert pipe.is_fifo()
    assert os.listdir(tmp_path) == ["pipe"]


def test_a_file_that_a_key_names_is_refused_in_plain_words(rows):
    said = guagua("check", "-i", rows, f"-Dinput.header={TOO_LONG}", status=1).stderr
    assert said.endswith(": File name too long\n")


@pytest.mark.parametrize("setting", ["where=x0 = '{}'", "missing=NA,{}", "label_map={}:1", "separator={}"])
def test_a_setting_that_is_not_utf8_is_named(rows, setting):
    setting = f"input.{setting.format(NOT_UTF8)}"
    assert "it is not UTF-8 text" in guagua("check", "-i", rows, "-D", setting, status=2).stderr
