"""The job's status as Prometheus metrics, on loopback."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from guagua_py.errors import ConfigError
from guagua_py.runtime.output.status import StatusFile

_GAUGES = {
    "iteration": "Iterations done.",
    "iterations": "The most iterations that the job runs.",
    "shards": "The job's shards.",
    "shards_done": "Shards that the open round has.",
}
_COUNTERS = {
    "lost_workers": "Workers that died, hung or were cut off.",
    "moved_shards": "Shards that a worker took over from a live one.",
    "backup_shards": "Shards that were given to a second worker within a round.",
    "ignored_results": "Late and duplicate results.",
}
_PER_WORKER = {"shards": "Shards owned.", "memory_bytes": "Rows in memory.", "spilled_bytes": "Rows on disk."}


@contextmanager
def serving(port: int, status: StatusFile) -> Iterator[None]:
    try:
        from prometheus_client import CollectorRegistry, start_http_server
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
    except ImportError:
        raise ConfigError(
            "cluster.metrics_port needs an extra: pip install 'guagua-py[prometheus]'"
        ) from None

    class Collector:
        def collect(self) -> Iterator[Any]:
            now = status.current
            for name, meaning in _GAUGES.items():
                yield GaugeMetricFamily(f"guagua_{name}", meaning, now.get(name, 0))
            for name, meaning in _COUNTERS.items():
                yield CounterMetricFamily(f"guagua_{name}", meaning, now.get(name, 0))
            yield GaugeMetricFamily("guagua_workers", "Workers in the job.", len(now.get("workers", [])))
            for name, meaning in _PER_WORKER.items():
                family = GaugeMetricFamily(f"guagua_worker_{name}", meaning, labels=["worker"])
                for worker in now.get("workers", []):
                    family.add_metric([str(worker["worker"])], worker[name])
                yield family
            figures = GaugeMetricFamily("guagua_figure", "The last line of metrics.jsonl.", labels=["name"])
            for name, value in now.get("metrics", {}).items():
                if isinstance(value, int | float):
                    figures.add_metric([name], value)
            yield figures

    registry = CollectorRegistry()
    registry.register(Collector())
    try:
        server, _ = start_http_server(port, "127.0.0.1", registry)
    except OSError as error:
        raise ConfigError(f"cluster.metrics_port: cannot listen on port {port}: {error.strerror}") from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
