"""Every intermediate bound of the pooled certificate and of the loss, against its true value."""

import math
from collections import Counter

import numpy as np
import pytest
from known import after_every_check, random_model, random_policy

import bellcert as bc
from bellcert._certificates import plug_in
from bellcert._certificates.ledger import Ledger
from bellcert._certificates.pooled import place
from bellcert._planning import batch
from bellcert._sources.model import ModelSimulator
from bellcert._tally import Tally

CASES = [
    pytest.param(seed, gamma, ending, dense, id=f"{seed}-{gamma}-{'dense' if dense else 'sparse'}")
    for seed, (gamma, ending) in enumerate([(0.9, 0.0), (0.8, 0.1), (1.0, 0.2), (0.0, 0.1)] * 2)
    for dense in (True, False)
]


class Inspector:
    """Keeps every single draw and bet, which the library itself never does."""

    def __init__(self, model, gamma, monkeypatch, *, dense):
        self.model, self.gamma, self.bets, self.tested = model, gamma, {}, Counter()
        table, record = model.table, Ledger.record

        def draw(source, space, pairs, counts, rng, novel):
            self.landed = np.zeros(len(table.pair), int)
            for pair, count in zip(pairs, counts, strict=True):
                outcomes = table.pair == pair
                self.landed[outcomes] = rng.multinomial(count, table.probability[outcomes])
            return Tally.of_cells(table.pair, table.successor, self.landed, table.reward)

        def remember(ledger, stakes, draws):
            weights = np.zeros((table.space.n_pairs, len(stakes.total)))
            weights[stakes.pairs] = stakes.weights
            self.bets.setdefault(ledger, []).append((weights[table.pair], self.landed))
            record(ledger, stakes, draws)

        monkeypatch.setattr(ModelSimulator, "draw", draw)
        monkeypatch.setattr(Ledger, "record", remember)
        monkeypatch.setattr(batch, "prefers_episodes", lambda *_: False)
        if not dense:
            monkeypatch.setattr(plug_in, "_DENSE_STATES", 0)
        after_every_check(monkeypatch, self.inspect)

    def inspect(self, study):
        analysis = study.trial or study.main
        if analysis.pooling is None:
            return
        space = analysis.problem.space
        truth = self.model.solve(self.gamma, space.to_grid(analysis.problem.policy[0]))
        values, q = truth.value, truth.q.ravel()
        self.surprise = self.model.table.reward + self.gamma * self.model.table.after(values)
        self.surprise -= q[self.model.table.pair]
        self.check_noise(analysis, values, q)
        aimed = values if analysis.problem.by_state else analysis.problem.start[None] @ values
        self.check_wealth(
            analysis.known.ledger, analysis.pooling.targets, analysis.pooling.lines, aimed
        )
        if (judge := study.judge) is not None:
            advantage = q - values[space.pair_state]
            assert (judge.contest.advantage >= advantage - 1e-9).all()
            assert (judge.contest.loss >= self.model.solve(self.gamma).value - values - 1e-9).all()
            self.tested["loss"] += 1
            if judge.targets is not None:
                contest = judge.contest
                self.check_wealth(
                    contest.ledger, judge.targets, judge.lines, advantage[contest.rivals]
                )

    def check_noise(self, analysis, values, q):
        model, noise, *_ = analysis.pooling
        table, covered = model.evidence.table, analysis.problem.covered
        error = values - model.x
        self.zeta = zeta = q - model.q - self.gamma * (table.transition @ error)
        chain = table.chain(model.policy, self.gamma).to_sparse()
        assert error - chain @ error == pytest.approx(model.average(zeta), abs=1e-9)
        centred = table.after(error) - (table.transition @ error)[table.pair]
        assert (self.gamma * abs(centred) <= noise.deviation + 1e-12).all()
        for side, sign in enumerate((1, -1)):
            assert (sign * zeta <= noise.zeta[side] + 1e-12)[covered].all()
            assert (sign * values <= noise.values[side] + 1e-12).all()
            assert (sign * self.surprise <= noise.span[side, self.model.table.pair] + 1e-12).all()
        self.tested["noise"] += 1

    def check_wealth(self, ledger, targets, lines, truth):
        identity = targets.estimate + self.zeta[targets.pairs] @ targets.occupancy
        assert identity == pytest.approx(truth, abs=1e-8)
        for side, line in lines.items():
            sign, wealth = (1, -1)[side], 0
            for weights, landed in self.bets[ledger]:
                bets = sign * weights * self.surprise[:, None]
                assert abs(bets).max() < 1
                wealth += landed @ np.log1p(-bets)
            bound = line.stake * sign * truth - line.offset
            assert not (bound > wealth + 1e-7).any()
            self.slack = float(np.median(wealth - bound))
            self.tested["rivals" if targets.rivals is not None else "wealth"] += 1


@pytest.mark.parametrize(("seed", "gamma", "ending", "dense"), CASES)
def test_evaluation_bounds_each_quantity_at_every_check(seed, gamma, ending, dense, monkeypatch):
    model = random_model(seed, ending=ending)
    inspector = Inspector(model, gamma, monkeypatch, dense=dense)
    start = bc.ALL if dense and seed % 2 else None
    source = model.simulator(known_support=seed >= 6)
    result = bc.evaluate(
        source, random_policy(model, seed), gamma=gamma, epsilon=0.004, start=start, rng=seed
    )
    assert "pooled" in result.certificates
    assert min(inspector.tested["noise"], inspector.tested["wealth"]) > 10
    assert inspector.slack < 1  # the line is close to the wealth, not merely below it


@pytest.mark.parametrize(("seed", "gamma", "ending", "dense"), CASES)
def test_optimisation_bounds_each_quantity_at_every_check(seed, gamma, ending, dense, monkeypatch):
    model = random_model(seed, ending=ending, ties=seed % 2 == 0)
    inspector = Inspector(model, gamma, monkeypatch, dense=dense)
    start = bc.ALL if dense and seed % 3 == 0 else None
    bc.optimize(
        model.simulator(known_support=seed >= 6), gamma=gamma, epsilon=0.01, start=start, rng=seed
    )
    assert min(inspector.tested[name] for name in ("noise", "wealth", "loss")) > 3
    assert inspector.tested["rivals"] > 3 or not dense


def test_a_reckless_planner_is_cut_back(monkeypatch):
    model = random_model(0)
    inspector = Inspector(model, 0.9, monkeypatch, dense=True)

    def reckless(targets, noise, weights, total):
        wild = weights * np.random.default_rng(0).normal(0, 1e4, weights.shape)
        return place(targets, noise, wild, total)

    monkeypatch.setattr("bellcert._planning.stakes.place", reckless)
    bc.optimize(model, gamma=0.9, epsilon=0.05, rng=0)
    assert inspector.tested["wealth"] > 3


def test_the_ledger_does_not_grow_with_the_checks(monkeypatch):
    model = random_model(0)
    sizes = after_every_check(monkeypatch, lambda study: study.main.known.ledger.weight.size)
    bc.evaluate(model, random_policy(model, 0), gamma=0.9, epsilon=1e-4, start=bc.ALL, rng=0)
    assert len(sizes) > 25
    assert len(set(sizes[10:])) == 1


def test_a_fine_answer_is_within_a_small_factor_of_the_instance_optimal_rate():
    model = random_model(3, ending=0)
    result = bc.optimize(model, gamma=0.9, epsilon=1e-4, rng=0)
    assert result.policy_gap == 0
    assert math.sqrt(2 * math.log(40)) < result.error / result.standard_error < 4


def test_the_standard_error_matches_the_spread_of_the_estimates():
    model, policy = random_model(4), [0] * 5
    runs = [
        bc.evaluate(model, policy, gamma=0.9, start=bc.ALL, max_samples=4000, rng=s)
        for s in range(30)
    ]
    spread = np.std([run.q[:, 0] for run in runs], axis=0).max()
    assert np.mean([run.standard_error for run in runs]) == pytest.approx(spread, rel=0.3)
