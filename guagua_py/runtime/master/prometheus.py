"""This module serves the job's status as Prometheus metrics, on the loopback address."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

from guagua_py.errors import ConfigError
from guagua_py.runtime.output.status import StatusFile

if TYPE_CHECKING:
    from prometheus_client.core import Metric

_GAUGES: dict[Literal["iteration", "iterations", "shards", "shards_done"], str] = {
    "iteration": "Iterations done.",
    "iterations": "The most iterations that the job runs.",
    "shards": "The job's shards.",
    "shards_done": "Shards that the open round has.",
}
_COUNTERS: dict[Literal["lost_workers", "moved_shards", "backup_shards", "ignored_results"], str] = {
    "lost_workers": "Workers that died, hung or were cut off.",
    "moved_shards": "Shards that a worker took over from a live one.",
    "backup_shards": "Shards that were given to a second worker within a round.",
    "ignored_results": "Late and duplicate results.",
}
_GAUGES_PER_WORKER: dict[Literal["shards", "memory_bytes", "spilled_bytes"], str] = {
    "shards": "Shards owned.",
    "memory_bytes": "Rows in memory.",
    "spilled_bytes": "Rows on disk.",
}


@contextmanager
def serving(port: int, status: StatusFile) -> Iterator[None]:
    try:
        from prometheus_client import CollectorRegistry, start_http_server
    except ImportError:
        raise ConfigError(
            "cluster.metrics_port needs an extra: pip install 'guagua-py[prometheus]'"
        ) from None

    registry = CollectorRegistry()
    registry.register(_StatusCollector(status))
    try:
        server, _ = start_http_server(port, "127.0.0.1", registry)
    except OSError as error:
        raise ConfigError(f"cluster.metrics_port: cannot listen on port {port}: {error.strerror}") from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()


class _StatusCollector:
    def __init__(self, status_file: StatusFile) -> None:
        self._status_file = status_file

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        status = self._status_file.current
        for gauge, meaning in _GAUGES.items():
            yield GaugeMetricFamily(f"guagua_{gauge}", meaning, status.get(gauge, 0))
        for counter, meaning in _COUNTERS.items():
            yield CounterMetricFamily(f"guagua_{counter}", meaning, status.get(counter, 0))

        workers = status.get("workers", [])
        yield GaugeMetricFamily("guagua_workers", "Workers in the job.", len(workers))
        for worker_gauge, meaning in _GAUGES_PER_WORKER.items():
            family = GaugeMetricFamily(f"guagua_worker_{worker_gauge}", meaning, labels=["worker"])
            for worker in workers:
                family.add_metric([str(worker["worker"])], worker[worker_gauge])
            yield family

        family = GaugeMetricFamily("guagua_figure", "The last line of metrics.jsonl.", labels=["name"])
        for name, value in status.get("metrics", {}).items():
            if isinstance(value, int | float):
                family.add_metric([name], value)
        yield family
