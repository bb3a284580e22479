"""Redraws the figures of docs/empire.md and rewrites its measured table, in one run.

Exits with 1 if the default's saving at γ = 0.99 is not above 1000× in all four examples.

python benchmarks/empire_figures.py
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import polars as pl

from bellcert.empire.reproduce import reproduce

DOCS = Path(__file__).resolve().parents[1] / "docs"
MEASURED = re.compile(r"(?<=<!-- measured -->\n).*(?=<!-- /measured -->)", re.DOTALL)
LEAST_SAVING = 1000
RULES = ("printed", "lighter", "default")


def read(out: Path, **figures: str) -> pl.DataFrame:
    return pl.concat(
        pl.read_csv(out / f"figure-{name}.csv").with_columns(task=pl.lit(task))
        for task, name in figures.items()
    )


def describe(savings: pl.DataFrame, errors: pl.DataFrame, seconds: float) -> str:
    lines = ["| γ = 0.99 | λ | EmpIRE as printed | Lighter rule | Default |", "|---" * 5 + "|"]
    for (task, lam), rows in savings.group_by("task", "lam", maintain_order=True):
        cells = [rows.row(by_predicate=pl.col("rule") == rule, named=True) for rule in RULES]
        texts = [f"{c['median_sweeps']:,.0f} ({c['mean_saving']:,.1f}×)" for c in cells]
        lines.append(f"| {task} | {lam:g} | {' | '.join(texts)} |")
    runs = errors.filter(rule="default")["trials"].sum()
    missed = " | ".join(str(errors.filter(rule=rule)["violations"].sum()) for rule in RULES)
    lines.append(f"| Final bounds that were wrong, of {runs} at all γ | | {missed} |")
    took = f"The run took {seconds:.0f} s of processor time, which it spreads over the cores."
    return "\n".join(["", *lines, "", took, "", ""])


def main() -> bool:
    (DOCS / "figures").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        for path in reproduce(out, rng=0):
            if path.suffix == ".png":
                shutil.copyfile(path, DOCS / "figures" / path.name.replace("figure", "empire"))
        seconds = sum(os.times()[:4])  # workers included
        savings = read(out, Evaluate="1b", Optimise="3").filter(gamma=0.99)
        text = describe(savings, read(out, Evaluate="2", Optimise="4"), seconds)
    page = DOCS / "empire.md"
    page.write_text(MEASURED.sub(text, page.read_text("utf-8")), "utf-8")
    print(text)
    return bool((savings.filter(rule="default")["mean_saving"] > LEAST_SAVING).all())


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
