"""The terminal and the report describe a job's trees in the same words."""

from collections.abc import Mapping
from typing import Any

from guagua_py.errors import quoted

_FRACTIONS = {
    "row_fraction": "of the rows per tree",
    "column_fraction": "of the columns per tree",
    "node_column_fraction": "of the columns per split",
}
_ENTRIES = {"count", "leaves", "depth", "min_rows", "rate", "l2", *_FRACTIONS}


def tree_settings(summary: Mapping[str, Any]) -> dict[str, str]:
    """Return a few named lines, or none if the summary is not that of gbdt or forest."""
    trees = summary.get("trees")
    if not (isinstance(trees, Mapping) and trees.keys() >= _ENTRIES):
        return {}
    limits = f"{trees['count']:,}, with up to {trees['leaves']:,} leaves"
    if trees["depth"]:
        limits += f" and {trees['depth']} levels"
    limits += f"; a leaf needs {trees['min_rows']:,} {'row' if trees['min_rows'] == 1 else 'rows'}"
    loss = str(summary.get("loss"))
    if summary.get("loss_parameter") is not None:
        loss += f" ({summary['loss_parameter']:g})"
    if trees["rate"] != 1:
        loss += f", learning rate {trees['rate']:g}"
    shares = [f"{trees[key]:.0%} {text}" for key, text in _FRACTIONS.items() if trees[key] < 1]
    lines = {"trees": limits, "loss": f"{loss}, L2 {trees['l2']:.3g}", "sampling": ", ".join(shares)}
    words = {1: "rises", -1: "falls"}
    constraints = trees.get("monotone", {}).items()
    lines["monotone"] = ", ".join(
        f"{words[direction]} with {quoted(name)}" for name, direction in constraints
    )
    return {name: line for name, line in lines.items() if line}
