"""Trains over TLS between network namespaces, cuts the links for a while, and compares the model's bytes.

It makes all three namespaces itself, and touches no network of the host.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from synthetic import write_table

GUAGUA = [sys.executable, "-m", "guagua_py"]


def ip(command: str, inside: int | None = None) -> None:
    subprocess.run([*entering(inside), "ip", *command.split()], check=True)


def entering(pid: int | None) -> list[str]:
    return ["nsenter", f"--net=/proc/{pid}/ns/net"] if pid else []


def start(stack: ExitStack, *command: object) -> subprocess.Popen:
    process = stack.enter_context(subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL))
    stack.callback(process.kill)
    return process


def new_host(stack: ExitStack, number: int) -> int:
    """The pid of a process in a new namespace, with a cable to the master's bridge."""
    pid = start(stack, "unshare", "--net", "sleep", "infinity").pid
    while os.readlink(f"/proc/{pid}/ns/net") == os.readlink("/proc/self/ns/net"):
        time.sleep(0.01)
    ip(f"link add cable{number} type veth peer name uplink netns {pid}")
    ip(f"link set cable{number} master bridge up")
    ip(f"address add 10.0.0.{number + 2}/24 dev uplink", pid)
    ip("link set uplink up", pid)
    return pid


def main(cut_workers: int, seconds: float, timeout: float) -> None:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        rows, calm, cut = (Path(scratch, name) for name in ("rows.csv", "calm", "cut"))
        write_table(rows, 20_000, 20)
        job = [
            "-i",
            rows,
            "--workers",
            2,
            "-Diterations=600",
            "-Dinput.shard_bytes=300KB",
            f"-Dcluster.timeout={timeout}",
        ]
        assert start(stack, *GUAGUA, "run", *job, "-o", calm).wait() == 0

        ip("link add bridge up type bridge")
        ip("address add 10.0.0.1/24 dev bridge")
        processes = [start(stack, *GUAGUA, "master", *job, "-o", cut, "--listen", "10.0.0.1:7000")]
        for number in range(2):
            processes.append(
                start(
                    stack, *entering(new_host(stack, number)), *GUAGUA, "worker", "--join", cut / "join.json"
                )
            )
        while not ((cut / "metrics.jsonl").exists() and (cut / "metrics.jsonl").stat().st_size):
            assert processes[0].poll() is None
            time.sleep(0.01)
        for number in range(cut_workers):  # off the bridge, packets vanish without a word
            ip(f"link set cable{number} nomaster")
        time.sleep(seconds)
        for number in range(cut_workers):
            ip(f"link set cable{number} master bridge")
        status = processes[0].wait(120)

        summary, log = json.loads((cut / "summary.json").read_text()), (cut / "logs/master.log").read_text()
        is_same = (cut / "model.safetensors").read_bytes() == (calm / "model.safetensors").read_bytes()
        found = {"status": status, "same_bytes": is_same, "returned_with_rows": log.count("loaded shards")}
        print(json.dumps(found | {key: summary[key] for key in ("lost_workers", "backup_shards", "seconds")}))
        sys.exit(status or not is_same)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cut", type=int, choices=(1, 2), default=2, help="how many of the two workers")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--timeout", type=float, default=15, help="cluster.timeout")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.inside:
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", sys.executable, *sys.argv, "--inside"])
    main(arguments.cut, arguments.seconds, arguments.timeout)
