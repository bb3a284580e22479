"""The methods that the benchmarks compare with are right, and the judge can fail a run."""

import math
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

import bellcert as bc
from bellcert import empire

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))

import generated
import interval_mdp
import publish
import trials
from case import Case
from hindsight import monte_carlo_steps, oracle_steps

Z = stats.norm.isf(0.025)


def coin(p):
    """One toss, which pays 1 with probability p."""
    model = generated.tabulated(1, 1, lambda *_: [(p, None, 1.0), (1 - p, None, 0.0)])
    return Case("evaluate", "coin", model, 0.9, 0.02, "start", return_range=(0, 1))


def bernoulli_rewards():
    """Either reward goes with either next state, so the baseline bounds the margins."""

    def outcomes(state, action):
        pays, stays = 0.2 + 0.5 * action - 0.1 * state, 0.3 + 0.4 * action
        for p, reward in ((pays, 1), (1 - pays, 0)):
            yield from [(p * stays, state, reward), (p * (1 - stays), 1 - state, reward)]

    return generated.tabulated(2, 2, outcomes)


MODELS = {
    "grid": generated.grid(3, slip=0.3, pits=1),
    "inventory": generated.inventory(4, orders=3, demand=1),
    "river": generated.river(4),
    "margins": bernoulli_rewards(),
}


def test_clopper_pearson_matches_scipy():
    hits = np.array([0, 1, 13, 40])
    expected = [stats.binomtest(k, 40).proportion_ci(0.99) for k in hits]
    np.testing.assert_allclose(np.transpose(interval_mdp.clopper_pearson(hits, 40, 0.01)), expected)


@pytest.mark.parametrize("task", ["evaluate", "optimise"])
@pytest.mark.parametrize("name", MODELS)
def test_interval_mdp_contains_the_truth_and_closes_on_it(name, task):
    case = Case(task, name, MODELS[name], 0.9, 0.1, "all")
    mdp, truth = interval_mdp.IntervalMdp(case), case.truth.value
    for draws, hits in list(mdp.tallies(np.random.default_rng(0)))[::11]:
        lower, upper = mdp.bounds(draws, hits, np.zeros((2, len(truth)))).max(axis=2)
        assert not trials.excludes(lower, truth, upper)
    assert (upper - lower).max() < 0.01


def test_interval_mdp_of_a_coin_is_the_interval_of_its_chance():
    mdp = interval_mdp.IntervalMdp(coin(0.3))
    hits = np.where(mdp.table.reward == 1, 25, 75)
    expected = stats.binomtest(25, 100).proportion_ci(1 - 0.05 / len(interval_mdp.LADDER))
    np.testing.assert_allclose(mdp.bounds(100, hits, np.zeros((2, 1))).ravel(), expected, 1e-6)


def test_interval_mdp_identifies_a_policy():
    trial = interval_mdp.interval_mdp(Case("identify", "", MODELS["margins"], 0.5, None, "all"), 0)
    assert trial.certified
    assert not trial.wrong


def test_intervals_without_their_confidence_are_caught(monkeypatch):
    monkeypatch.setattr(interval_mdp, "clopper_pearson", lambda k, n, _: (k / n, k / n))
    runs = trials.Trials([interval_mdp.interval_mdp(coin(0.3), seed) for seed in range(5)])
    assert [target.met for target in trials.soundness([runs], 0.05, "")] == [True, False]


def test_oracle_matches_the_closed_form_of_the_two_state_chain():
    gamma, epsilon = 0.99, 0.1
    noise = 3 / 16 * math.sqrt((4 * gamma - 1) / (1 - gamma))  # ν, from two_state's docstring
    case = Case("evaluate", "", empire.two_state(gamma, 1), gamma, epsilon, "all")
    assert oracle_steps(case) == pytest.approx((Z * noise / epsilon) ** 2)


def test_oracle_of_two_independent_coins():
    model = generated.tabulated(2, 1, lambda s, _: [(0.5, None, 1.0 + s), (0.5, None, 0.0)])
    radius = stats.norm.isf((1 - math.sqrt(0.95)) / 2)  # both must be within ε
    expected = (0.25 + 1) * (radius / 0.1) ** 2
    found = oracle_steps(Case("evaluate", "", model, 0.9, 0.1, "all"))
    assert found == pytest.approx(expected, rel=0.03)


def test_monte_carlo_matches_a_geometric_episode():
    # The return is γ^K, after K ~ geometric steps that pay nothing; an episode takes 2 on average.
    model = generated.tabulated(1, 1, lambda *_: [(0.5, 0, 0.0), (0.5, None, 1.0)])
    variance, level = 1 / (2 - 0.9**2) - 1 / (2 - 0.9) ** 2, math.log(4 / 0.05)
    episodes = optimize.brentq(
        lambda n: math.sqrt(2 * variance * level / n) + 7 * level / (3 * n - 3) - 0.02, 2, 1e9
    )
    found = monte_carlo_steps(replace(coin(0.5), model=model))
    assert found == pytest.approx(2 * math.ceil(episodes))


def test_the_judge_fails_a_run_on_another_model(monkeypatch):
    assert not trials.local_alone(coin(0.3), 0).wrong
    other = coin(0.5).source()
    monkeypatch.setattr(bc.Model, "simulator", lambda *_, **__: other)
    assert trials.local_alone(coin(0.3), 0).wrong


def test_publish_replaces_only_its_own_section(tmp_path, monkeypatch):
    page = tmp_path / "page.md"
    page.write_text("a\n<!-- x -->old<!-- /x -->\n<!-- y -->kept<!-- /y -->")
    monkeypatch.setattr(publish, "PAGE", page)
    publish.publish("x", "new")
    assert page.read_text() == "a\n<!-- x -->\n\nnew\n\n<!-- /x -->\n<!-- y -->kept<!-- /y -->"
    with pytest.raises(LookupError, match="no section"):
        publish.publish("z", "new")
