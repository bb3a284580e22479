"""What the sample-count benchmarks share: their options, number formats, targets and exit."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

from publish import publish, table


class Target(NamedTuple):
    wanted: str
    measured: str
    met: bool


def options(description: str, *, seeds: int | None = None, data: bool = False, rows: bool = True):
    """`seeds` is the default of a script that takes medians; `rows` offers a choice of rows."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    if data:
        parser.add_argument("--data", type=_models_in, help="the folder of third-party models")
    if seeds is not None:
        parser.add_argument("--seeds", type=int, default=seeds, help="runs for each median")
    whole = parser.add_mutually_exclusive_group()
    whole.add_argument("--write", action="store_true", help="update docs/benchmarks.md")
    if rows:
        whole.add_argument("--only", default="", help="run the rows whose name contains this")
    return parser.parse_args()


def _models_in(folder: str) -> Path:
    for place in (Path(folder, "models"), Path(folder)):
        if any(place.glob("*.npz")):
            return place
    raise argparse.ArgumentTypeError(f"no .npz file is in {folder} or {Path(folder, 'models')}")


def selected(rows: Sequence, only: str) -> list:
    """The rows whose name contains `only`."""
    chosen = [row for row in rows if only in str(row)]
    if not chosen:
        sys.exit(f"No row's name contains {only!r}. The rows:\n" + "\n".join(map(str, rows)))
    return chosen


def short(steps: float | None) -> str:
    """A count to two figures, such as 4.1e5."""
    if steps is None:
        return ""
    return f"{steps:.0f}" if steps < 1000 else f"{steps:.1e}".replace("e+0", "e").replace("+", "")


def marked(text: str, *, loses: bool) -> str:
    return f"**{text}**" if loses else text


def finish(name: str, parts: Sequence[str], targets: Sequence[Target], write: bool) -> NoReturn:
    """Print the parts and the targets, publish them if asked, and exit with 1 on a miss."""
    rows = [(t.wanted, t.measured, "yes" if t.met else "**no**") for t in targets]
    markdown = "\n\n".join([*parts, table(["Target", "Measured", "Met"], rows)])
    print(markdown)
    if write:
        publish(name, markdown)
    sys.exit(0 if all(target.met for target in targets) else 1)
