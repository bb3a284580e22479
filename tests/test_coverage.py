"""How often bounds fail in every mode, and that bounds which are too narrow would be noticed."""

import math

import gymnasium as gym
import numpy as np
import pytest
from known import (
    after_every_check,
    as_simulator,
    covers,
    holds,
    random_model,
    random_policy,
    too_many_failures,
)

import bellcert as bc
from bellcert._analysis import Analysis
from bellcert._certificates import evidence
from bellcert._planning.freezing import candidate_share
from bellcert._tally import Tally

DELTA, TRIALS = 0.2, 30


class Played(gym.Env):
    """A model that can only be reset. After `patience` steps, state 0 truncates an episode."""

    def __init__(self, model, patience=math.inf):
        self.simulator, self.patience = as_simulator(model), patience
        self.observation_space = gym.spaces.Discrete(len(model.states))
        self.action_space = gym.spaces.Discrete(len(model.actions))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.time = 0 if self.np_random.random() < 0.7 else 3, 0
        return self.state, {}

    def step(self, action):
        self.state, reward, ended = self.simulator.step(self.state, action, self.np_random)
        self.time += 1
        return self.state, reward, ended, self.time >= self.patience and self.state == 0, {}


def episodes_of(model, **options):
    return bc.from_gymnasium(Played(model, **options), reward_range=(-1, 1))


MODES = {
    "start": (None, {}),
    "all states": (None, {"start": bc.ALL}),
    "action values": (None, {"start": bc.ALL, "target": "q"}),
    "total reward": (None, {"gamma": 1}),
    "horizon": (None, {"gamma": 1, "horizon": 3}),
    "horizon, all states": (None, {"horizon": 3, "start": bc.ALL}),
    "declared support": (lambda model: model.simulator(known_support=True), {}),
    "discovered states": (lambda model: as_simulator(model, states=None), {}),
    "discovered support": (lambda model: as_simulator(model, states=None, declared=True), {}),
    "reset only": (episodes_of, {"max_samples": 3000}),
    "censored episodes": (lambda model: episodes_of(model, patience=1), {"max_samples": 3000}),
}


def trial(mode, task, seed, epsilon=0.3):
    """Whether all the bounds of one run hold, its policy's gap among them."""
    wrap, options = MODES[mode]
    model = random_model(seed, states=4, actions=2, ending=0.25, ties=seed % 3 == 0)
    source = model if wrap is None else wrap(model)
    options = {"gamma": 0.7, "epsilon": epsilon, "delta": DELTA, "rng": seed} | options
    exact = {"gamma": options["gamma"], "horizon": options.get("horizon")}
    if task == "evaluate":
        policy = {s: dict(enumerate(row)) for s, row in enumerate(random_policy(model, seed))}
        result = bc.evaluate(source, policy, **options)
        assert result.certified or "max_samples" in options
        return covers(result, model.solve(policy=policy, **exact))
    minimize = seed % 2 == 1
    result = bc.optimize(source, minimize=minimize, **options)
    assert result.certified or "max_samples" in options
    best, own = model.solve(minimize=minimize, **exact), model.solve(policy=result.policy, **exact)
    loss = (
        abs(best.value - own.value).max() if result.start is None else abs(best.start - own.start)
    )
    return covers(result, best) and loss <= result.policy_gap + 1e-9


def failures(mode, task, trials=TRIALS, **options):
    count = 0
    for seed in range(trials):
        try:
            count += not trial(mode, task, seed, **options)
        except bc.AssumptionError:  # the bounds contradicted each other
            count += 1
    return count


@pytest.mark.parametrize("task", ["evaluate", "optimize"])
@pytest.mark.parametrize("mode", MODES)
def test_bounds_hold_at_every_check(mode, task):
    assert not too_many_failures(failures(mode, task, 16), 16, DELTA)


@pytest.mark.parametrize("mode", ["all states", "horizon, all states"])
def test_a_shrunken_local_bonus_is_caught(mode, monkeypatch):
    full = evidence.bonus
    monkeypatch.setattr(evidence, "bonus", lambda *arguments: full(*arguments) / 8)
    assert too_many_failures(failures(mode, "optimize"), TRIALS, DELTA)


@pytest.mark.parametrize("mode", ["all states", "reset only"])
def test_a_lowered_level_for_the_bets_is_caught(mode, monkeypatch):
    monkeypatch.setattr(Analysis, "bet_level", 0.02)
    assert too_many_failures(failures(mode, "evaluate", epsilon=0.002), TRIALS, DELTA)


@pytest.mark.parametrize("prize", [1000, -1000])
@pytest.mark.parametrize("start", [0, bc.ALL])
def test_a_rare_jackpot_or_catastrophe_is_covered_long_before_it_is_seen(prize, start):
    model = bc.Model.from_outcomes([0, 0, 1], None, [0, 1, 1], [1 - 1e-4, 1e-4, 1], [0, 0, prize])
    truth = model.solve(0.9).value[0]
    for budget in (100, 3000, 10**6):
        runs = [
            bc.evaluate(model, gamma=0.9, start=start, max_samples=budget, rng=s) for s in range(8)
        ]
        assert all(holds(run.at(0), truth) for run in runs)
    assert max(run.at(0).upper - run.at(0).lower for run in runs) < 5 * abs(truth)


@pytest.mark.parametrize("gap", [0, 1e-3, 0.02, 0.1])
@pytest.mark.parametrize("start", [0, bc.ALL])
def test_the_policy_gap_covers_the_true_loss_among_near_ties(gap, start):
    rows = [
        (state, action, (state + 1) % 3, share, reward)
        for state in range(3)
        for action in range(3)
        for share, reward in ((0.5 - gap * action, 1), (0.5 + gap * action, 0))
    ]
    model, losses = bc.Model.from_outcomes(*zip(*rows, strict=True)), []
    for seed in range(6):
        result = bc.optimize(model, gamma=0.8, epsilon=0.15, start=start, rng=seed)
        losses.append((model.solve(0.8).value - model.solve(0.8, result.policy).value)[0])
        assert losses[-1] <= result.policy_gap + 1e-9
        assert result.policy_gap <= 0.3
    assert gap != 1e-3 or max(losses) > 0  # a wrong action was really returned


def test_a_comparison_covers_the_difference():
    missed = 0
    for seed in range(16):
        model = random_model(seed)
        a, b = random_policy(model, seed), random_policy(model, seed + 1)
        result = bc.compare(model, a, b, gamma=0.8, epsilon=0.1, delta=DELTA, rng=seed)
        truth = model.solve(0.8, a).start - model.solve(0.8, b).start
        missed += not all(holds(check, truth) for check in result.history)
    assert not too_many_failures(missed, 16, DELTA)


@pytest.mark.parametrize("task", ["evaluate", "optimize"])
@pytest.mark.parametrize("mode", MODES)
def test_the_shares_of_delta_sum_to_no_more_than_delta(mode, task, monkeypatch):
    def spent(study):
        logs = [
            x
            for a in study.analyses
            for x in (a.known.budget.local, a.known.budget.bets, a.known.budget.resets)
        ]
        if study.judge is not None:
            contest = study.judge.contest
            logs += [contest.log_delta, math.log(max(1, len(contest.rivals))) - contest.bet_level]
        return np.exp(logs).sum()

    totals = after_every_check(monkeypatch, spent)
    trial(mode, task, 1)
    assert DELTA / 2 < max(totals) <= DELTA * (1 + 1e-12)


def test_all_candidates_together_stay_within_their_share():
    total = sum(math.exp(candidate_share(math.log(0.03), number)) for number in range(1, 2000))
    assert 0.0299 < total <= 0.03


@pytest.mark.parametrize("chunk", [10**6, 64])
def test_a_large_offset_in_the_rewards_does_not_bias_their_mean(chunk):
    offset, size = 1e12, 10**6 if chunk > 64 else 64 * 4000
    rewards = offset + (np.random.default_rng(0).random(size) < 0.01)
    zeros = np.zeros(chunk, int)
    tally = Tally.empty()
    for part in rewards.reshape(-1, chunk):
        tally = Tally.merge([tally, Tally.of_rows(zeros, zeros, part)])
    assert tally.mean[0] - offset == pytest.approx(
        (rewards - offset).mean(), abs=2 * math.ulp(offset)
    )
