"""Only holders of the join file get in, and nobody else disturbs the job."""

import json
import stat
import subprocess
from dataclasses import replace
from pathlib import Path

import grpc
import psutil
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from guagua_py.runtime.protocol import join_file, wire
from guagua_py.runtime.protocol.certificates import new_credentials
from guagua_py.runtime.protocol.guagua_pb2 import Hello, RoundResult, ToMaster
from guagua_py.runtime.protocol.guagua_pb2_grpc import MasterStub
from guagua_py.runtime.worker.connection import open_channel
from tests.support import PATIENCE_S, guagua, wait_until

pytestmark = pytest.mark.slow

HELLO = ToMaster(hello=Hello(host="test"))


def call(channel, token=None, protocol=wire.PROTOCOL, frames=(HELLO,)):
    metadata = [("guagua-protocol", protocol)] + ([("authorization", f"Bearer {token}")] if token else [])
    with channel:
        try:
            return list(MasterStub(channel).Join(iter(frames), metadata=metadata, timeout=PATIENCE_S))
        except grpc.RpcError as error:
            return error.code()


@pytest.mark.parametrize("listen", [[], ["--listen", "127.0.0.1:0"]], ids=["socket", "tls"])
def test_strangers_are_refused_and_the_job_goes_on(tmp_path, table, spawn, listen):
    out = tmp_path / "out"
    # Only a process that is not forked shows its own command line.
    master = spawn(
        "master", "-i", table, "-o", out, "--workers", 2, "-Diterations=3", *listen, fresh=not listen
    )
    joining = wait_until(lambda: join_file.JoinFile.read(out / "join.json"))
    assert stat.S_IMODE((out / "join.json").stat().st_mode) == 0o600

    assert call(open_channel(joining)) == grpc.StatusCode.UNAUTHENTICATED
    assert call(open_channel(joining), "guess") == grpc.StatusCode.UNAUTHENTICATED
    assert call(open_channel(joining), joining.token, protocol="0") == grpc.StatusCode.FAILED_PRECONDITION
    for unreadable in (
        ToMaster(result=RoundResult(round=1), payload_bytes=3, chunk=b"abc"),
        ToMaster(result=RoundResult(round=1), payload_bytes=1 << 60),
        ToMaster(result=RoundResult(round=1), payload_bytes=5 << 20, chunk=bytes(5 << 20)),
    ):
        answer = call(open_channel(joining), joining.token, frames=[HELLO, unreadable])
        assert answer in ([], grpc.StatusCode.RESOURCE_EXHAUSTED)
    with open_channel(joining) as channel:
        assert HealthStub(channel).Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING
    assert joining.token not in " ".join(psutil.Process(master.pid).cmdline())
    if listen:
        assert (
            call(grpc.insecure_channel(joining.address, wire.channel_options(15)), joining.token)
            == grpc.StatusCode.UNAVAILABLE
        )
        impostor = replace(joining, certificate=new_credentials().trusted)
        assert call(open_channel(impostor), joining.token) == grpc.StatusCode.UNAVAILABLE
        taken = guagua("master", "-i", table, "-o", tmp_path / "other", "--listen", joining.address, status=2)
        assert "the port is taken" in taken.stderr
    else:
        assert stat.S_IMODE(Path(joining.address.removeprefix("unix:")).parent.stat().st_mode) == 0o700
        assert "another job is running" in guagua("master", "-i", table, "-o", out, status=2).stderr
    replace(joining, token="old").write(tmp_path / "old.json")
    assert "refused this worker" in guagua("worker", "--join", tmp_path / "old.json", status=1).stderr

    workers = [spawn("worker", "--join", out / "join.json", "--threads", n) for n in (1, 2)]
    assert [process.wait(PATIENCE_S) for process in (master, *workers)] == [0, 0, 0]
    assert json.loads((out / "summary.json").read_text())["workers"] == 2
    assert not any(joining.token.encode() in path.read_bytes() for path in out.rglob("*") if path.is_file())


def test_the_users_own_certificates_are_checked_and_used(tmp_path, table, spawn):
    def make(name, *options):
        command = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            "-subj",
            f"/CN={name}",
            "-days",
            "1",
        ]
        subprocess.run(
            [*command, "-keyout", f"{name}.key", "-out", f"{name}.pem", *options], cwd=tmp_path, check=True
        )

    make("authority")
    make("namesake", "-subj", "/CN=authority")
    make(
        "host",
        "-CA",
        "authority.pem",
        "-CAkey",
        "authority.key",
        "-addext",
        "subjectAltName=DNS:*.example.org",
    )
    job = ["master", "-i", table, "-o", "out", "--workers", 1, "-Diterations=1", "--listen", "127.0.0.1:0"]
    for flags, said in [
        (["--tls-cert", "host.pem", "--tls-key", "authority.key"], "is not the key of"),
        (["--tls-cert", "host.pem", "--tls-key", "host.key"], "issued by CN=authority; pass"),
        (["--tls-cert", "host.pem", "--tls-key", "host.key", "--tls-ca", "namesake.pem"], "issued by"),
        (["--tls-cert", "authority.pem", "--tls-key", "authority.key"], "names no host"),
    ]:
        assert said in guagua(*job, *flags, cwd=tmp_path, status=2).stderr
    (tmp_path / "both.pem").write_text(
        (tmp_path / "host.pem").read_text() + (tmp_path / "host.key").read_text()
    )
    master = spawn(*job, "--tls-cert", "both.pem", "--tls-ca", "authority.pem", cwd=tmp_path)
    joining = wait_until(lambda: join_file.JoinFile.read(tmp_path / "out/join.json"))
    assert joining.certificate == (tmp_path / "authority.pem").read_text()
    assert not any(b"PRIVATE KEY" in path.read_bytes() for path in tmp_path.glob("out/*.*"))
    guagua("worker", "--join", tmp_path / "out/join.json")
    assert master.wait(PATIENCE_S) == 0


def test_a_worker_may_start_before_its_master(tmp_path, table, spawn):
    worker = spawn("worker", "--join", tmp_path / "join.json")
    assert "there is no join file" in worker.stderr.readline()
    guagua("master", "-i", table, "-o", tmp_path, "--workers", 1, "-Diterations=1")
    assert worker.wait(PATIENCE_S) == 0


def test_a_worker_without_a_master_gives_up(tmp_path):
    join_file.JoinFile(f"unix:{tmp_path}/gone", "token", None).write(tmp_path / "join.json")
    assert (
        "does not answer"
        in guagua("worker", "--join", tmp_path / "join.json", "--timeout", 0.1, status=1).stderr
    )
