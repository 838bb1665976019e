"""Start guagua and the peers as commands, on the same files, and time them from start to exit."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

import psutil
from synthetic import write_sparse, write_table

HERE = Path(__file__).parent
CORES = 2
_OWN_NETWORK = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def together(*commands, **environment):
    """Run the commands at once. Return the seconds until all have ended, and each one's last line."""
    with ExitStack() as stack:
        logs = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in commands]
        environment = os.environ | environment
        began = time.perf_counter()
        started = [
            subprocess.Popen(
                [*map(str, command)], stdout=subprocess.PIPE, stderr=log, text=True, env=environment
            )
            for command, log in zip(commands, logs, strict=True)
        ]
        for process in started:
            stack.callback(process.kill)
        outputs = []
        for process, log in zip(started, logs, strict=True):
            outputs.append(process.communicate()[0].strip().rpartition("\n")[2])
            # gloo sometimes aborts while its process exits, after the answer.
            aborted_after_answer = process.returncode == -signal.SIGABRT and outputs[-1].startswith("{")
            if process.returncode and not aborted_after_answer:
                log.seek(0)
                sys.exit(f"{' '.join(process.args)} failed:\n{log.read()[-4000:]}")
        return time.perf_counter() - began, outputs


@contextmanager
def _memory_samples():
    """Sample the resident memory of this process's descendants, added up, five times a second."""
    samples = [0]
    has_ended = threading.Event()

    def watch():
        while not has_ended.wait(0.2):
            with suppress(psutil.NoSuchProcess):
                children = psutil.Process().children(recursive=True)
                samples.append(sum(child.memory_info().rss for child in children))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield samples
    finally:
        has_ended.set()


class Bench:
    def __init__(self, folder, rows):
        self.folder, self.rows = folder, rows
        self.cache, self.output = folder / "cache", folder / "output"

    def made(self, name, write):
        """Write a file once, and read it before each use, so that every run finds it in the page cache."""
        path = self.folder / name
        if not path.exists():
            write(path)
            os.sync()
        with open(path, "rb") as file:
            while file.read(1 << 24):
                pass
        return path

    def table(self, features, share=1, for_testing=False):
        rows = int(self.rows * share)
        suffix = "-test" if for_testing else ""
        name = f"{rows}x{features}{suffix}.csv"
        return self.made(name, lambda path: write_table(path, rows, features, for_testing=for_testing))

    def sparse(self):
        return self.made(f"{self.rows}.svm", lambda path: write_sparse(path, self.rows, self.rows))

    def guagua(self, path, *settings, cold=False, workers=CORES, prefix=(), watch_memory=False):
        """Return a job's summary, with the command's `wall` seconds. A `cold` job finds the cache empty.

        Without `workers`, the job chooses its workers and threads. `watch_memory` adds the `peak` of all its
        processes together.
        """
        shutil.rmtree(self.output, ignore_errors=True)
        if cold:
            shutil.rmtree(self.cache, ignore_errors=True)
        settings = (f"cache.dir={self.cache}", *settings)
        command = [*prefix, sys.executable, "-P", "-m", "guagua_py", "run", "-o", self.output]
        if Path(path).suffix == ".yaml":
            command.append(path)
        else:
            command += ["-i", path]
            if workers:
                command += ["--workers", workers, "-Dcluster.threads=1"]
        with _memory_samples() if watch_memory else nullcontext([0]) as samples:
            wall, _ = together([*command, *(f"-D{setting}" for setting in settings)])
        os.sync()  # the next side should not pay for this one's writes
        return json.loads((self.output / "summary.json").read_text()) | {"wall": wall, "peak": max(samples)}

    def metrics(self):
        return [*map(json.loads, (self.output / "metrics.jsonl").read_text().splitlines())]

    def peer(self, name, own_network=False, **request):
        """Return what the peer's script answers, with its `wall` seconds."""
        ranks, threads = (CORES, 1) if name == "ddp" else (1, CORES)
        with tempfile.TemporaryDirectory() as scratch:
            request |= {"store": f"{scratch}/store", "ranks": ranks, "cores": CORES}
            prefix = _OWN_NETWORK if own_network or name == "spark" else []
            start = [*prefix, sys.executable, HERE / f"peer_{name}.py"]
            commands = [[*start, json.dumps(request | {"rank": rank}, default=str)] for rank in range(ranks)]
            wall, answers = together(*commands, OMP_NUM_THREADS=str(threads))
        return json.loads(answers[0]) | {"wall": wall}
