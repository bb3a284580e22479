"""The default against the local certificate alone, on generated models.

The default shares δ among several certificates, so it can lose where only the local one helps.
Exits with 1 if a target is missed.

python benchmarks/held_out.py [--seeds 5] [--only TEXT] [--write]
"""

from statistics import geometric_mean

from case import Case
from generated import grid, inventory, machine, queue, river
from publish import table
from report import Target, finish, marked, options, selected, short
from trials import local_alone, measure, soundness, value_alone

MOST_OF_LOCAL = 1.25
ASKED = [("evaluate", "start"), ("evaluate", "all"), ("optimise", "start"), ("optimise", "all")]


def cases() -> list[Case]:
    """Each model with the four questions. Each question meets ε from coarse to fine."""
    models = [
        ("river 6", river(6), 0.95, [1, 0.01, 0.1, 2]),
        ("machine 20", machine(20), 0.98, [0.02, 3, 5, 0.2]),
        ("grid 5×5", grid(5, slip=0.2, pits=3), 0.9, [0.2, 0.02, 0.002, 0.3]),
        ("grid 12×12", grid(12, slip=0.1, pits=12), 0.97, [0.003, 0.3, 0.2, 0.03]),
        ("inventory 15", inventory(15, orders=8, demand=3), 0.9, [0.3, 3, 2, 0.02]),
        ("queue 40", queue(40, arrival=0.45), 0.95, [1, 0.1, 0.005, 0.5]),
    ]
    return [
        Case(task, name, model, gamma, epsilon, target)
        for name, model, gamma, epsilons in models
        for (task, target), epsilon in zip(ASKED, epsilons, strict=True)
    ]


def main() -> None:
    asked = options(__doc__, seeds=5)
    chosen = selected(cases(), asked.only)
    measured = measure([(c, m) for c in chosen for m in (value_alone, local_alone)], asked.seeds)
    lines, ratios = [], []
    for case in chosen:
        default, local = measured[case, value_alone], measured[case, local_alone]
        ratios.append(default.steps / local.steps)
        ratio = marked(f"{ratios[-1]:.2f}", loses=ratios[-1] > MOST_OF_LOCAL)
        steps = short(default.steps), short(local.steps)
        lines.append([case, *steps, ratio, f"{default.seconds:.2f}", default.wrong + local.wrong])
    lines.append(["Geometric mean", "", "", f"{geometric_mean(ratios):.2f}", "", ""])
    header = ["Question", "Bellcert", "Local alone", "Ratio", "Seconds", "Wrong"]
    parts = [f"Steps: the median of {asked.seeds} seeded runs.", table(header, lines)]
    losing = sum(ratio > MOST_OF_LOCAL for ratio in ratios)
    found = f"worst {max(ratios):.2f}; {losing} of {len(ratios)} rows above"
    targets = [
        Target(f"Ratio ≤ {MOST_OF_LOCAL} on every row", found, losing == 0),
        *soundness(measured.values(), chosen[0].delta, "Bellcert"),
    ]
    finish("held-out", parts, targets, asked.write)


if __name__ == "__main__":
    main()
