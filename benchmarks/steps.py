"""Simulator steps needed to certify a value or a policy, beside other methods.

Exits with 1 if a target is missed. --write also redraws docs/figures/steps.png.

python benchmarks/steps.py [--data FOLDER] [--seeds 5] [--write]
"""

from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from case import Case
from hindsight import monte_carlo_steps, oracle_steps
from interval_mdp import interval_mdp
from publish import PAGE, table
from report import Target, finish, marked, options, selected, short
from steps_figure import draw
from trials import (
    Method,
    Trials,
    local_alone,
    measure,
    soundness,
    value_alone,
    with_policy_gap,
    with_support,
)

import bellcert as bc
from bellcert import empire


class Spec(NamedTuple):
    """A row. `local` and `reference` are targets: the steps that our prototype took."""

    task: str
    model: str
    gamma: float
    epsilon: float | None
    target: str
    local: float | None
    reference: float


SPECS = [
    Spec("evaluate", "two-state", 0.99, 0.1, "all", 4.0e4, 4.0e4),
    Spec("evaluate", "FrozenLake 8×8", 0.99, 0.01, "all", 2.4e7, 2.4e6),
    Spec("evaluate", "Taxi", 0.95, 0.1, "all", 1.0e8, 1.4e7),
    Spec("evaluate", "Garnet", 0.99, 0.05, "all", 3.0e8, 3.5e6),
    Spec("evaluate", "FrozenLake 4×4", 0.95, 0.01, "start", 1.2e6, 1.1e5),
    Spec("evaluate", "FrozenLake 8×8", 0.99, 0.01, "start", 1.5e7, 4.1e5),
    Spec("evaluate", "Taxi", 0.95, 0.1, "start", 6.3e7, 4.8e5),
    Spec("optimise", "two-state", 0.99, 0.05, "all", 1.5e5, 1.1e5),
    Spec("optimise", "Garnet", 0.99, 0.05, "all", 3.4e8, 8.0e7),
    Spec("optimise", "FrozenLake 4×4", 0.99, 0.02, "start", 1.2e6, 5.3e5),
    Spec("optimise", "FrozenLake 8×8", 0.99, 0.01, "start", 1.8e7, 8.3e6),
    Spec("optimise", "Cliff", 0.95, 0.1, "start", 1.4e7, 3.9e6),
    Spec("optimise", "Taxi", 0.95, 0.1, "start", 9.7e7, 4.0e7),
    Spec("identify", "KLB-TS easy", 0.5, None, "all", None, 650),
    Spec("identify", "KLB-TS hard", 0.7, None, "all", None, 28_000),
]
ENVIRONMENTS = {
    "FrozenLake 4×4": ("FrozenLake-v1", {}),
    "FrozenLake 8×8": ("FrozenLake8x8-v1", {}),
    "Taxi": ("Taxi-v4", {"is_rainy": True}),
    "Cliff": ("CliffWalkingSlippery-v1", {}),
}
FILES = {
    "Garnet": "garnet200.npz",
    "KLB-TS easy": "klbts_easy.npz",
    "KLB-TS hard": "klbts_hard.npz",
}
# The stored runs of Al Marjani and Proutiere (2021).
PUBLISHED_KLB_TS = {"KLB-TS easy": 8_901, "KLB-TS hard": 1_242_801}

MOST_OF_REFERENCE = 1.0
MOST_OF_REFERENCE_IN_MEAN = 0.75
MOST_OF_LOCAL = 1.25
MOST_FOR_POLICY_GAP = 1.5
LEAST_GAIN_WITH_SUPPORT = 2.0
MOST_SECONDS, MOST_SECONDS_IF_SMALL, SMALL = 10.0, 1.0, 64


def case_of(spec: Spec, data: Path | None) -> Case:
    declared = {"delta": 0.1} if spec.task == "identify" else {}
    if spec.model in FILES:
        model = bc.Model.load(data / FILES[spec.model])
    elif spec.model in ENVIRONMENTS:
        name, settings = ENVIRONMENTS[spec.model]
        model = bc.Model.from_gymnasium(name, **settings)
        declared["return_range"] = (0, 1) if name.startswith("FrozenLake") else None
    else:
        model = empire.two_state(spec.gamma, 1, actions=1 if spec.task == "evaluate" else 2)
        declared["reward_range"] = (0, 1)
    return Case(spec.task, spec.model, model, spec.gamma, spec.epsilon, spec.target, **declared)


def methods_for(case: Case) -> list[Method]:
    gap = [with_policy_gap] if case.task == "optimise" else []
    return [value_alone, *gap, local_alone, with_support, interval_mdp]


@dataclass(frozen=True)
class Row:
    spec: Spec
    case: Case
    trials: dict[Method, Trials]
    steps: dict[str, float]

    @staticmethod
    def of(spec: Spec, case: Case, trials: dict[Method, Trials]) -> "Row":
        steps = {COLUMNS[method]: runs.steps for method, runs in trials.items()}
        steps["Reference"] = spec.reference
        if case.task == "identify":
            steps["KLB-TS, published"] = PUBLISHED_KLB_TS[case.name]
            return Row(spec, case, trials, steps)
        policy = case.truth.policy if case.task == "evaluate" else None
        asked = {"gamma": case.gamma, "epsilon": case.epsilon, "delta": case.delta}
        steps["EmpIRE"] = empire.printed_steps(case.source(), policy, **asked)
        steps["Oracle"], steps["Local"] = oracle_steps(case), spec.local
        if (case.task, case.target) == ("evaluate", "start"):
            steps["Monte Carlo"] = monte_carlo_steps(case)
        return Row(spec, case, trials, steps)

    @property
    def seconds(self) -> float:
        return self.trials[value_alone].seconds

    @property
    def slow(self) -> bool:
        small = len(self.case.model.states) <= SMALL
        return self.seconds >= (MOST_SECONDS_IF_SMALL if small else MOST_SECONDS)

    @property
    def own_trials(self) -> list[Trials]:
        return [runs for method, runs in self.trials.items() if method is not interval_mdp]


COLUMNS = {
    value_alone: "Bellcert",
    with_policy_gap: "With policy gap",
    local_alone: "Local alone",
    with_support: "With support",
    interval_mdp: "Interval MDP",
}


class Ratio(NamedTuple):
    """One column over another. A row loses if it is above `limit`."""

    above: str
    below: str
    limit: float

    def __str__(self) -> str:
        return f"{self.above} ÷ {self.below}"

    def over(self, rows: list[Row]) -> list[float]:
        """The ratio in each of the rows that have both columns."""
        both = [row.steps for row in rows if {self.above, self.below} <= row.steps.keys()]
        return [steps[self.above] / steps[self.below] for steps in both]

    def cell(self, rows: list[Row]) -> str:
        if not (ratios := self.over(rows)):
            return ""
        mean = geometric_mean(ratios)
        return marked(f"{mean:#.3g}" if mean >= 1 else f"{mean:#.2g}", loses=mean > self.limit)

    def on_every_row(self, rows: list[Row]) -> list[Target]:
        if not (ratios := self.over(rows)):
            return []
        losing = sum(ratio > self.limit for ratio in ratios)
        found = f"worst {max(ratios):.2f}; {losing} of {len(ratios)} rows above"
        return [Target(f"{self} ≤ {self.limit:g} on every row", found, losing == 0)]

    def in_mean(self, rows: list[Row], limit: float) -> list[Target]:
        if not (ratios := self.over(rows)):
            return []
        mean = geometric_mean(ratios)
        return [Target(f"{self} ≤ {limit:g} in geometric mean", f"{mean:#.2g}", mean <= limit)]


TO_REFERENCE = Ratio("Bellcert", "Reference", MOST_OF_REFERENCE)
TO_LOCAL = Ratio("Local alone", "Local", MOST_OF_LOCAL)
FOR_GAP = Ratio("With policy gap", "Bellcert", MOST_FOR_POLICY_GAP)
TO_INTERVALS = Ratio("With support", "Interval MDP", 1)
RATIOS = [
    TO_REFERENCE,
    TO_LOCAL,
    FOR_GAP,
    TO_INTERVALS,
    Ratio("Bellcert", "Interval MDP", 1),
    Ratio("Bellcert", "Monte Carlo", 1),
]


def counts(rows: list[Row], others: list[str]) -> str:
    """The steps of each method, with Bellcert's time and its runs that had a wrong bound."""
    columns = [c for c in [*COLUMNS.values(), *others] if any(c in row.steps for row in rows)]
    lines = [
        [
            row.case,
            *(short(row.steps.get(column)) for column in columns),
            marked(f"{row.seconds:.2f}", loses=row.slow),
            f"{sum(t.wrong for t in row.own_trials)}/{sum(len(t.runs) for t in row.own_trials)}",
        ]
        for row in rows
    ]
    return table(["Question", *columns, "Seconds", "Wrong"], lines)


def ratios(rows: list[Row]) -> str:
    lines = [
        [row.case, short(row.spec.reference), short(row.spec.local)]
        + [ratio.cell([row]) for ratio in RATIOS]
        for row in rows
    ]
    means = ["Geometric mean", "", "", *(ratio.cell(rows) for ratio in RATIOS)]
    return table(["Question", "Reference", "Local", *map(str, RATIOS)], [*lines, means])


def targets(rows: list[Row]) -> list[Target]:
    slow, longest = sum(row.slow for row in rows), max(row.seconds for row in rows)
    quick = f"Under {MOST_SECONDS:g} s, and {MOST_SECONDS_IF_SMALL:g} s up to {SMALL} states"
    delta = min(row.case.delta for row in rows)
    return [
        *TO_REFERENCE.on_every_row(rows),
        *TO_REFERENCE.in_mean(rows, MOST_OF_REFERENCE_IN_MEAN),
        *TO_LOCAL.on_every_row(rows),
        *FOR_GAP.in_mean(rows, MOST_FOR_POLICY_GAP),
        *TO_INTERVALS.in_mean(rows, 1 / LEAST_GAIN_WITH_SUPPORT),
        Target(quick, f"longest {longest:.1f} s; {slow} of {len(rows)} rows above", slow == 0),
        *soundness([t for row in rows for t in row.own_trials], delta, "Bellcert"),
        *soundness([row.trials[interval_mdp] for row in rows], delta, "Interval MDP"),
    ]


def main() -> None:
    asked = options(__doc__, seeds=5, data=True)
    specs = {case_of(s, asked.data): s for s in SPECS if asked.data or s.model not in FILES}
    cases = selected(list(specs), asked.only)
    measured = measure([(c, method) for c in cases for method in methods_for(c)], asked.seeds)
    rows = [Row.of(specs[c], c, {m: measured[c, m] for m in methods_for(c)}) for c in cases]
    valued = [row for row in rows if row.case.task != "identify"]
    exact = [row for row in rows if row.case.task == "identify"]

    parts = [f"Steps: the median of {asked.seeds} seeded runs."]
    if not asked.data:
        parts[0] += f" Without `--data`, the rows of {', '.join(FILES)} are left out."
    if valued:
        parts.append(counts(valued, ["EmpIRE", "Monte Carlo", "Oracle"]))
    if exact:
        parts += ["An exactly optimal policy:", counts(exact, ["KLB-TS, published"])]
    parts += ["Ratios of steps. Bold marks a row that loses, or is above its target.", ratios(rows)]
    if asked.write:
        draw({str(row.case): row.steps for row in valued}, PAGE.parent / "figures" / "steps.png")
    finish("steps", parts, targets(rows), asked.write)


if __name__ == "__main__":
    main()
