"""The terminal and the report say in the same words what `model.preset=tuned` chose."""

from collections.abc import Mapping
from typing import Any

_ENTRIES = {"inputs", "hidden", "dropout", "rate", "schedule", "weight_decay", "batch_size", "replicas"}


def network_settings(summary: Mapping[str, Any]) -> dict[str, str]:
    """Return a few named lines, or none if the summary is not that of a tuned network."""
    chosen = summary.get("network")
    if not (isinstance(chosen, Mapping) and chosen.keys() >= _ENTRIES):
        return {}
    widths = ", ".join(map(str, chosen["hidden"]))
    layers = f"hidden layers of {widths}, dropout {chosen['dropout']:g}" if widths else "no hidden layer"
    training = [f"{summary.get('rule')} at a {chosen['schedule']} learning rate from {chosen['rate']:g}"]
    if chosen["weight_decay"]:
        training.append(f"weight decay {chosen['weight_decay']:g}")
    if chosen["batch_size"]:
        replicas = "1 replica" if chosen["replicas"] == 1 else f"{chosen['replicas']:,} replicas"
        training.append(f"batches of {chosen['batch_size']:,} rows on {replicas}")
    return {"network": f"{chosen['inputs']:,} inputs, {layers}", "training": ", ".join(training)}
