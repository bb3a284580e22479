"""Lemma 1 and the episode wealth, against direct calculation."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special

from bellcert._certificates.bonus import SPREAD, bonus, curvature
from bellcert._certificates.episode import Wagers
from bellcert._tally import Tally

SEEDED = settings(derandomize=True, deadline=None, max_examples=60)


def closed_form(draws, top, level, scale):
    mean = draws.mean()
    summary = np.array([[len(draws)], [draws.var()], [draws.max() - mean], [top - mean]])
    return bonus(*summary, level, scale)[0]


def exact(draws, top, level, scale):
    """The distance at which the mixture's wealth, integrated numerically, reaches e^level."""
    values, counts = np.unique(draws, return_counts=True)

    def excess(truth):
        edges = np.linspace(-14, 0, 3000) + math.log(scale / (top - truth))
        u = (edges[1:] + edges[:-1]) / 2
        prior = np.diff(edges) * SPREAD / (2 * (SPREAD + abs(u)) ** 2)
        wealth = np.log1p(np.outer(np.exp(u) / scale, truth - values)) @ counts
        return special.logsumexp(wealth, b=prior) - level

    room = top - draws.mean()
    highest = top - 1e-9 * room
    return (
        room
        if excess(highest) < 0
        else optimize.brentq(excess, draws.mean(), highest) - draws.mean()
    )


@SEEDED
@given(st.floats(0, 0.999), st.floats(0, 1), st.floats(0, 50))
def test_curvature_bounds_the_logarithm(c, part, gain):
    for x in (-c * part, gain):
        assert math.log1p(x) >= x - curvature(c) * x * x - 1e-15


@SEEDED
@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 3, 20, 300, 10**4]),
    st.floats(2, 20),
    st.sampled_from([0.0, 0.01, 1.0, 100.0]),
    st.sampled_from([0.01, 1.0, 100.0]),
)
def test_the_closed_form_is_never_below_the_exact_wealth(seed, n, level, headroom, scale):
    rng = np.random.default_rng(seed)
    draws = rng.choice(rng.random(3), n, p=rng.dirichlet([0.3] * 3))
    top = draws.max() + headroom + 1e-3
    assert closed_form(draws, top, level, scale) >= exact(draws, top, level, scale) * (1 - 1e-4)


@pytest.mark.parametrize("chance", [0, 0.01, 0.5])
def test_the_closed_form_gives_little_away(chance):
    draws = 1.0 * (np.arange(5000) < 5000 * chance)
    assert closed_form(draws, 1, 10, 1) < 1.25 * exact(draws, 1, 10, 1)


def test_no_draws_leave_the_whole_room():
    zeros, rooms = np.zeros(2), np.array([3.0, np.inf])
    assert bonus(zeros, zeros, zeros, rooms, 5.0, 1.0).tolist() == [3.0, np.inf]


@SEEDED
@given(st.integers(0, 10**6), st.floats(1, 8))
def test_the_episode_ceiling_is_just_past_where_the_exact_wealth_crosses(seed, level):
    rng, wagers, batches = np.random.default_rng(seed), Wagers.empty(), []
    for size in (30, 200, 900):
        returns, stake = rng.beta(2, 5, size), rng.uniform(0.05, 0.5)
        sides = np.repeat([0, 1], size)
        wagers.record(
            np.full(2, stake), Tally.of_rows(sides, sides * 0 - 1, np.r_[returns, -returns])
        )
        batches.append((stake, returns))
    for side, sign in enumerate((1, -1)):

        def excess(value, sign=sign):
            return sum(np.log1p(bet * (value - sign * g)).sum() for bet, g in batches) - level

        crossing = optimize.brentq(excess, *sorted((0, sign)))
        assert 0 <= wagers.ceiling(side, level, np.array([1.0, 0.0])) - crossing < 0.003
