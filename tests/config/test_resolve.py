import re
from dataclasses import replace

import pytest

from guagua_py.cli.options import read_job
from guagua_py.config.keys import KEYS
from guagua_py.config.resolve import job_yaml, resolve
from guagua_py.config.sizes import parse_size
from guagua_py.config.sources import from_definitions, from_file
from guagua_py.errors import ConfigError
from tests.support import ROOT, make_job

YAML = """\
iterations: 7
input:
  paths: [a.csv, /data/b]
  label: -1
  separator: "\\t"
  header: false
  positive: 1
  label_map: {yes.: yes}
model: {hidden: [4, 3], activation: Tanh}
update.rate: 1e-3
memory:
  limit: 64MiB
params: {depth: 3, name: oak}
"""
PROPERTIES = """\
# the same job
iterations = 7\x20
input.paths: a.csv, \\
    /data/b
input.label -1
input.separator=\\t
input.header=FALSE
input.positive=1
input.label_map=yes.:yes
Model.Hidden=4, 3
model.activation=tanh
update.rate=0.001
memory.limit=64m
params.depth=3
params.name=oak
"""


def job_from(folder, name, text):
    (folder / name).write_bytes(text.encode())
    return resolve(from_file(folder / name))


def test_yaml_and_properties_fill_the_same_job(tmp_path):
    job = job_from(tmp_path, "job.yaml", YAML)
    assert job.input.paths == (str(tmp_path / "a.csv"), "/data/b")
    assert (job.input.label, job.input.separator, job.input.header, job.input.positive) == (
        -1,
        "\t",
        False,
        "1",
    )
    assert (job.model.hidden, job.model.activation, job.update.rate) == ((4, 3), "tanh", 0.001)
    assert (job.memory.limit, job.params, job.input.label_map) == (
        64 << 20,
        {"depth": 3, "name": "oak"},
        {"yes.": "yes"},
    )
    assert job_from(tmp_path, "job.properties", PROPERTIES) == job
    for name, text in (("windows.YML", YAML), ("windows.properties", PROPERTIES)):
        assert job_from(tmp_path, name, "\ufeff" + text.replace("\n", "\r\n")) == job


@pytest.mark.parametrize("separator", ["\x01", " ", "||", "\t", "#", "auto"])
def test_the_resolved_job_reads_back_from_another_folder(tmp_path, separator):
    job = job_from(tmp_path, "job.yaml", YAML)
    job = replace(job, input=replace(job.input, separator=separator), model=replace(job.model, hidden=()))
    (tmp_path / "out").mkdir()
    assert job_from(tmp_path / "out", "job.yaml", job_yaml(job)) == job


def test_flags_beat_definitions_which_beat_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.yaml").write_text("iterations: 1\nseed: 1\ncluster: {workers: 1}\ninput: {paths: file}")
    job = read_job(["a,b.csv"], ["seed=2", "cluster.workers=2", "input.paths=x"], "job.yaml", workers="3")
    assert (job.iterations, job.seed, job.cluster.workers) == (1, 2, 3)
    assert job.input.paths == (str(tmp_path / "a,b.csv"),)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "j.yaml",
            "seed: 1\nmodel:\n  hiden: [3]",
            r"j.yaml:3: unknown key 'model.hiden'; did you mean model.hidden\?",
        ),
        ("j.yaml", "label: y", r"did you mean input.label\?"),
        ("j.yaml", "input:\n  separator: |\n", r"j.yaml:2: input.separator is empty: .*quote"),
        ("j.yaml", "input:\n  separator: ,\n", r"j.yaml:2: .*quote"),
        ("j.yaml", "seed: 1\nseed: 2", r"j.yaml:2: seed is also set at .*j.yaml:1"),
        ("j.yaml", "iterations: true", r"j.yaml:1: iterations .*integer"),
        ("j.yaml", "input: data.csv", r"input is a section; set one of input.paths"),
        ("j.yaml", "- a", r"j.yaml:1: expected lines like"),
        ("j.yaml", "version: 2", r"upgrade guagua-py"),
        ("j.yaml", "params: &a {b: *a}", r"may hold up to 200,000 values"),
        ("j.yaml", "params: " + "[\n " * 2000 + "]" * 2000, r"nested too deeply"),
        (
            "j.properties",
            "\n#\ninput.test_fraction=1",
            r"j.properties:3: input.test_fraction is '1': .*less than 1",
        ),
        ("j.properties", "update.rate=0", r"is '0': it should be greater than 0$"),
        ("j.properties", "model.task=rank", r"is 'rank': it should be 'auto', 'binary', 'multiclass' or "),
        ("j.properties", "update.rate=nan", r"update.rate is 'nan'"),
        ("j.properties", "update.rule=adamm", r"did you mean adam"),
        ("j.properties", "memory.limit=lots", r"like 64MiB"),
        ("j.properties", "input.encoding=klingon", r"name a text encoding"),
        ("j.properties", "seed=1\noutput=C:\\users", r"j.properties:2: .*backslash"),
        ("rows.csv", "1,2", r"use -i"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_with_its_line(tmp_path, name, text, message):
    with pytest.raises(ConfigError, match=message):
        job_from(tmp_path, name, text)


@pytest.mark.parametrize(
    ("text", "meant"), [("tab", "\t"), (r"\x01", "\x01"), (r"\001", "\x01"), (r"\u0001", "\x01"), (",", ",")]
)
def test_separators_can_be_typed(text, meant):
    assert resolve(from_definitions([f"input.separator={text}"])).input.separator == meant


def test_sizes_are_read_in_decimal_and_binary_units():
    assert [parse_size(text) for text in ("100", "1.5 KiB", "2MB", "1g", "7B")] == [
        100,
        1536,
        2_000_000,
        1 << 30,
        7,
    ]


def test_the_manual_lists_exactly_the_keys_that_exist():
    rows = re.findall(r"^\| `([a-z0-9_.]+)` \|", (ROOT / "docs/reference/keys.md").read_text(), re.MULTILINE)
    assert sorted(rows) == sorted(KEYS)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("learning_rate", "did you mean update.rate?"),
        ("model.learningRate", "did you mean update.rate?"),
        ("update.optimizer", "did you mean update.rule?"),
        ("zzz", "guagua check --all prints all keys"),
    ],
)
def test_a_key_of_another_library_leads_to_ours(name, advice):
    with pytest.raises(ConfigError, match=re.escape(advice)):
        make_job(**{name: 1})
