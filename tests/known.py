"""Random models whose truth is known, and a way to look inside every check of a run."""

import numpy as np
from scipy import stats

import bellcert as bc
from bellcert._study import Study


def random_model(seed, states=5, actions=3, ending=0.15, ties=False, spread=1.0):
    """Sparse rows, terminals, two rewards on one cell. With `ties`, action 1 copies action 0."""
    rng, rows = np.random.default_rng(seed), []
    for state in range(states):
        for action in range(actions):
            if not (ties and action == 1):
                successors = rng.integers(states, size=4)
                successors[3] = successors[2]
                shares = rng.dirichlet(np.ones(4)) * (1 - ending)
                outcomes = list(
                    zip(successors, shares, rng.uniform(-1, spread, 4), [False] * 4, strict=True)
                )
                outcomes += [(0, ending, rng.uniform(-1, spread), True)] * (ending > 0)
            rows += [(state, action, *outcome) for outcome in outcomes]
    return bc.Model.from_outcomes(*zip(*rows, strict=True), start={0: 0.7, states - 1: 0.3})


def random_policy(model, seed):
    return np.random.default_rng(seed).dirichlet(np.ones(len(model.actions)), len(model.states))


def as_simulator(model, **options):
    """The model behind a plain Python step."""
    table, space = model.table, model.table.space
    outcomes = {}
    for pair, successor, share, reward in zip(
        table.pair, table.successor, table.probability, table.reward, strict=True
    ):
        key = (space.states[space.pair_state[pair]], space.actions[space.pair_action[pair]])
        outcomes.setdefault(key, []).append(
            (share, (space.states[successor], reward, successor < 0))
        )

    def step(state, action, rng):
        left = rng.random()
        for share, outcome in outcomes[state, action]:
            if (left := left - share) < 0:
                return outcome
        return outcome

    def support(state, action):
        return [outcome for _, outcome in outcomes[state, action]]

    rewards = (table.reward.min(), table.reward.max())
    settings = {"states": model.states, "actions": model.actions, "start": model.start}
    settings |= {"support": support} if options.pop("declared", False) else {}
    return bc.Simulator(step, reward_range=rewards, **settings | options)


def after_every_check(monkeypatch, inspect):
    """Call `inspect(study)` after each check, and return the list of what it gives."""
    seen, check = [], Study.check

    def watched(study):
        check(study)
        seen.append(inspect(study))

    monkeypatch.setattr(Study, "check", watched)
    return seen


def holds(interval, truth):
    return interval.lower - 1e-9 <= truth <= interval.upper + 1e-9


def covers(result, solution):
    """Whether each interval of `result`, at the end and at each earlier check, holds the truth."""
    order = list(result.states)
    correct = result.start is None or all(holds(check, solution.start) for check in result.history)
    if result.tables is not None:
        for low, high, truth in (
            (result.lower, result.upper, solution.value[order]),
            (result.q_lower, result.q_upper, solution.q[order]),
        ):
            correct &= not ((low > truth + 1e-9) | (high < truth - 1e-9)).any()
    return bool(correct)


def too_many_failures(failures, trials, delta):
    """A one-sided binomial test at the level 1e-3."""
    return stats.binomtest(failures, trials, delta, alternative="greater").pvalue < 1e-3
