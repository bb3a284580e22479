"""Episodic questions with known answers: total reward, horizons, comparisons and rare events.

Exits with 1 if an interval misses the exact answer, or a run does not end as it should.

python benchmarks/questions.py [--data FOLDER] [--only TEXT] [--write]
"""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from publish import table
from report import Target, finish, marked, options, selected, short
from trials import excludes

import bellcert as bc

MOST_SEPSIS_STEPS = 3.6e8
PROBABILITY = {"gamma": 1, "return_range": (0, 1)}


@dataclass(frozen=True)
class Question:
    """`ending` is the stop reason expected, followed by the decision if one is."""

    name: str
    ask: Callable[..., bc.Result]
    exact: float
    ending: str = "certified"
    most_steps: float = math.inf

    def __str__(self) -> str:
        return self.name


def frozen_lake() -> Iterator[Question]:
    """These step the real environment; its table gives only the exact answers and the policy."""
    model, lake = bc.Model.from_gymnasium("FrozenLake-v1"), bc.from_gymnasium("FrozenLake-v1")
    optimize, patient = partial(bc.optimize, lake, epsilon=0.02), model.solve(1)
    yield Question(
        "FrozenLake: optimum at γ=0.99, ε=0.02",
        partial(optimize, gamma=0.99),
        model.solve(0.99).start,
    )
    yield Question(
        "FrozenLake: optimum within 100 steps, ε=0.02",
        partial(optimize, gamma=1, horizon=100),
        model.solve(1, horizon=100).start,
    )
    yield Question(
        "FrozenLake: the optimal policy at γ=1, ε=0.02",
        partial(bc.evaluate, lake, patient.policy, gamma=1, epsilon=0.02),
        patient.start,
    )
    yield Question(
        "FrozenLake: optimum at γ=1, which has a free loop",
        partial(optimize, gamma=1),
        patient.start,
        "stalled",
    )


def sepsis(data: Path) -> Iterator[Question]:
    model = bc.Model.load(data / "icu_sepsis.npz")
    clinicians = np.load(data / "icu_sepsis_policy.npz")["expert_policy"]
    uniform = np.full(clinicians.shape, 1 / len(model.actions))
    best, usual = model.solve(1), model.solve(1, clinicians).start
    yield Question(
        "Sepsis: optimum, value alone, ε=0.02",
        partial(bc.optimize, model, epsilon=0.02, policy_gap=math.inf, **PROBABILITY),
        best.start,
        most_steps=MOST_SEPSIS_STEPS,
    )
    yield Question(
        "Sepsis: optimal − clinicians",
        partial(bc.compare, model, best.policy, clinicians, epsilon=0.01, **PROBABILITY),
        best.start - usual,
        "certified, above",
    )
    yield Question(
        "Sepsis: clinicians − uniform, within 10⁵ steps",
        partial(bc.compare, model, clinicians, uniform, max_samples=10**5, **PROBABILITY),
        usual - model.solve(1, uniform).start,
        "budget",
    )


def protocols(data: Path) -> Iterator[Question]:
    for name, file, request, ending in [
        ("Crowds: to 10% relative error", "prism_crowds_3_5.npz", {"relative": 0.1}, "certified"),
        ("BRP: against 0.001", "prism_brp_16_2.npz", {"threshold": 1e-3}, "certified, below"),
    ]:
        model = bc.Model.load(data / file)
        for known in (False, True):
            yield Question(
                f"{name}, {'with' if known else 'without'} support",
                partial(
                    bc.evaluate, model.simulator(known_support=known), **request, **PROBABILITY
                ),
                model.solve(1).start,
                ending,
            )


def main() -> None:
    asked = options(__doc__, data=True)
    questions = list(frozen_lake())
    if asked.data:
        questions += [*sepsis(asked.data), *protocols(asked.data)]
    lines, notes, limits, covered, expected = [], [], [], [], []
    for question in selected(questions, asked.only):
        began = time.process_time()
        result = question.ask(rng=0, progress=False)
        seconds = time.process_time() - began
        _, lower, upper = result.start
        ending = ", ".join(filter(None, [result.stop_reason, result.decision]))
        covered.append(not excludes(lower, question.exact, upper))
        expected.append(ending == question.ending)
        interval = marked(f"[{lower:.4g}, {upper:.4g}]", loses=not covered[-1])
        cells = interval, marked(ending, loses=not expected[-1]), short(result.samples)
        lines.append([question, f"{question.exact:.6g}", *cells, f"{seconds:.1f}"])
        if result.stop_reason == "stalled":
            notes.append(f"“{question}” stops with these notes:\n\n> {' '.join(result.notes)}")
        if question.most_steps < math.inf:
            wanted = f"{question}: at most {short(question.most_steps)} steps"
            limits.append(Target(wanted, cells[-1], result.samples <= question.most_steps))
    header = ["Question", "Exact", "Interval", "Ending", "Steps", "Seconds"]
    skipped = [] if asked.data else ["Without `--data`, sepsis, Crowds and BRP are left out."]
    targets = [
        Target(wanted, f"{sum(met)} of {len(met)}", all(met))
        for wanted, met in [("Holds the exact answer", covered), ("Ends as it should", expected)]
    ]
    finish("questions", [table(header, lines), *skipped, *notes], targets + limits, asked.write)


if __name__ == "__main__":
    main()
