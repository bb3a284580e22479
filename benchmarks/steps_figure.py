"""The picture of the steps that each method needs."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

# Column: its name in the legend, marker, colour and size.
STYLES = {
    "Oracle": ("Oracle (not attainable)", "|", "black", 130),
    "Bellcert": ("Bellcert", "o", "#0072b2", 70),
    "Monte Carlo": ("Monte Carlo", "^", "#009e73", 40),
    "Interval MDP": ("Interval MDP, given the support", "s", "#e69f00", 35),
    "With support": ("Bellcert, given the support", "x", "#56b4e9", 40),
    "EmpIRE": ("EmpIRE as printed", "D", "#cc79a7", 30),
}


def draw(rows: Mapping[str, Mapping[str, float]], path: Path) -> None:
    """One line for each question, with a mark for each method that answers it."""
    figure = Figure(figsize=(10, 1.6 + 0.33 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for column, (label, marker, colour, size) in STYLES.items():
        points = [(steps[column], y) for y, steps in enumerate(rows.values()) if column in steps]
        axes.scatter(*zip(*points, strict=True), s=size, c=colour, marker=marker, label=label)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set(xscale="log", xlabel="Simulator steps to certify (fewer is better)", axisbelow=True)
    axes.invert_yaxis()
    axes.grid(color="0.9")
    axes.tick_params(which="both", length=0)
    axes.spines[:].set_visible(False)
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    figure.savefig(path, dpi=130)
