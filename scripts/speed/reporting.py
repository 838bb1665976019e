"""Show the figures of all turns as a Markdown table and as a chart."""

from statistics import median

from matplotlib import rc_context
from matplotlib.figure import Figure as Drawing
from matplotlib.ticker import FuncFormatter

_MET, _MISSED, _WITHOUT_TARGET = "#2a7ab9", "#d9822b", "#8a8a8a"


def _grouped(figures):
    groups = {}
    for figure in figures:
        groups.setdefault((figure.what, figure.beside), []).append(figure)
    return [(turns, sorted(turn.ratio for turn in turns)) for turns in groups.values()]


def _amount(value, unit):
    if unit == "s":
        return f"{value:.3g} s" if value >= 0.9995 else f"{value * 1e3:.3g} ms"
    if not unit:
        return f"{value:.4f}"
    return f"{value / 1e9:.3g} G{unit}" if value >= 0.9995e9 else f"{value / 1e6:.3g} M{unit}"


def _misses(turns, ratios):
    return bool(turns[0].target) and median(ratios) < turns[0].target


def table(figures):
    lines = ["| what | guagua | compared with | ratio | range | target |", "|---|---|---|---|---|---|"]
    for turns, ratios in _grouped(figures):
        what, beside, _, _, unit, target = turns[0]
        ours = _amount(median(turn.ours for turn in turns), unit)
        theirs = _amount(median(turn.theirs for turn in turns), unit)
        verdict = f"{target:.3g}" if target else ""
        if _misses(turns, ratios):
            verdict += ", missed"
        digits = 2 if unit else 3
        spread = f"{ratios[0]:.{digits}f} to {ratios[-1]:.{digits}f}"
        ratio = f"{median(ratios):.{digits}f}"
        lines.append(f"| {what} | {ours} | {beside}: {theirs} | **{ratio}** | {spread} | {verdict} |")
    return "\n".join(lines)


def draw(figures, path):
    groups = _grouped(figures)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}):
        drawing = Drawing((9, 1 + 0.24 * len(groups)), layout="constrained")
        axes = drawing.subplots()
        for line, (turns, ratios) in enumerate(groups):
            target = turns[0].target
            colour = _WITHOUT_TARGET
            if target:
                colour = _MISSED if _misses(turns, ratios) else _MET
            axes.plot([ratios[0], ratios[-1]], [line, line], color=colour, linewidth=3, alpha=0.45)
            axes.plot(median(ratios), line, "o", color=colour, markersize=5)
            if target:
                axes.plot(target, line, "|", color="black", markersize=11)
        axes.set_yticks(range(len(groups)), [f"{turns[0].what} / {turns[0].beside}" for turns, _ in groups])
        axes.set_ylim(len(groups) - 0.4, -0.6)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.axvline(1, color=_WITHOUT_TARGET, linewidth=1)
        axes.grid(alpha=0.2)
        drawing.supxlabel(
            "median ratio and range; a black mark is the target: blue meets it, orange misses, grey has none"
        )
        drawing.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)
