"""What users ask, answered against known values."""

import math

import numpy as np
import pytest
from known import covers, holds, random_model, random_policy

import bellcert as bc

LAKE = bc.Model.from_gymnasium("FrozenLake-v1")
CHANCE = {"return_range": (0, 1), "rng": 0}
ALWAYS_UP = [3] * 16


def rebuilt(model, *, scale=1, shift=0, name=lambda state: state):
    table, space = model.table, model.table.space
    states = [name(int(s)) for s in space.pair_state[table.pair]]
    successors = [name(int(s)) for s in table.successor]
    rewards = scale * table.reward + shift
    return bc.Model.from_outcomes(
        states, space.pair_action[table.pair], successors, table.probability, rewards
    )


def queue(length, fast, rng):
    served = length > 0 and rng.random() < (0.7 if fast else 0.45)
    return length + (rng.random() < 0.4) - served, -min(length, 10) / 10 - 0.05 * fast, False


def queue_model(size=80):
    rows = [
        (
            n,
            fast,
            min(size, n + came - (went and n > 0)),
            (0.4 if came else 0.6) * (p if went else 1 - p),
            -min(n, 10) / 10 - 0.05 * fast,
        )
        for n in range(size + 1)
        for fast, p in enumerate((0.45, 0.7))
        for came in (0, 1)
        for went in (0, 1)
    ]
    return bc.Model.from_outcomes(*zip(*rows, strict=True), start=0)


def test_the_lake_has_three_different_values():
    discounted = bc.optimize(LAKE, gamma=0.99, epsilon=0.02, **CHANCE)
    limited = bc.optimize(LAKE, gamma=1, horizon=100, epsilon=0.04, **CHANCE)
    total = bc.evaluate(LAKE, LAKE.solve(1).policy, gamma=1, epsilon=0.02, **CHANCE)
    for result, truth in ((discounted, 0.542026), (limited, 0.744190), (total, 0.823529)):
        assert result.certified
        assert holds(result.start, truth)
    assert discounted.policy_gap <= 0.04
    assert limited.policy[0] != limited.policy[-1]
    own = LAKE.solve(1, limited.policy, horizon=100).start
    assert 0.744190 - own <= limited.policy_gap


def test_expected_time_to_finish_needs_no_return_range():
    rows = [
        (0, "walk", 1, 1, 1, False),
        (0, "leap", 0, 0.7, 1, False),
        (0, "leap", 0, 0.3, 1, True),
        (1, "walk", 1, 0.2, 1, False),
        (1, "walk", 1, 0.8, 1, True),
    ]
    model = bc.Model.from_outcomes(*zip(*rows, strict=True), start=0)
    result = bc.optimize(model, gamma=1, minimize=True, epsilon=0.05, rng=0)
    assert result.certified
    assert holds(result.start, 1 + 1 / 0.8)
    assert result.policy == {0: "walk", 1: "walk"}


def test_a_discount_near_one_is_solved_without_sweeping():
    model = random_model(2, states=20, ending=0)
    result = bc.optimize(model, gamma=0.9999, epsilon=5, rng=0)
    assert result.certified
    assert covers(result, model.solve(0.9999))


@pytest.mark.parametrize(("scale", "shift"), [(1024, 0), (1 / 1024, 0), (1, 1000), (-1, 0)])
def test_rescaled_rewards_move_the_answer_accordingly(scale, shift):
    model = random_model(5, ending=0)
    options = {"gamma": 0.8, "max_samples": 120, "rng": 0}  # one batch, so the draws are the same
    plain = bc.optimize(rebuilt(model), **options)
    moved = bc.optimize(rebuilt(model, scale=scale, shift=shift), minimize=scale < 0, **options)
    ends = np.sort([(bound - shift / 0.2) / scale for bound in (moved.lower, moved.upper)], axis=0)
    assert ends == pytest.approx(np.array([plain.lower, plain.upper]), abs=0.02)
    assert moved.policy == plain.policy


@pytest.mark.parametrize(("scale", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e6)])
def test_rescaled_rewards_cost_about_the_same(scale, shift):
    model = random_model(5, ending=0)
    plain = bc.optimize(rebuilt(model), gamma=0.8, epsilon=0.05, rng=0)
    other = rebuilt(model, scale=scale, shift=shift)
    moved = bc.optimize(other, gamma=0.8, epsilon=0.05 * scale, rng=0)
    assert covers(moved, other.solve(0.8))
    assert moved.samples == pytest.approx(plain.samples, rel=0.3)


def test_renamed_states_give_the_same_answer():
    model = random_model(6, ending=0)
    plain = bc.optimize(rebuilt(model), gamma=0.8, epsilon=0.1, rng=0)
    named = bc.optimize(
        rebuilt(model, name=lambda s: ("room", str(s))), gamma=0.8, epsilon=0.1, rng=0
    )
    assert [named.at(("room", str(s))) for s in range(5)] == [plain.at(s) for s in range(5)]


@pytest.mark.parametrize("task", ["evaluate", "optimize"])
def test_every_estimate_is_within_the_error_of_both_ends(task):
    model = random_model(7)
    options = {"gamma": 0.8, "epsilon": 0.05, "start": bc.ALL, "target": "q", "rng": 0}
    policy = [0] * 5 if task == "evaluate" else None
    result = bc.evaluate(model, policy, **options) if policy else bc.optimize(model, **options)
    assert result.certified
    assert covers(result, model.solve(0.8, policy))
    assert max(result.error_of(result.value), result.error_of(result.q)) == pytest.approx(
        result.error
    )
    assert result.error_of(result.q + 1) >= 1
    assert result.error_of(dict(enumerate(result.value))) == result.error_of(result.value)
    assert [check.samples for check in result.history] == sorted(c.samples for c in result.history)


def test_error_of_covers_only_the_start():
    model = random_model(7)
    result = bc.evaluate(model, [0] * 5, gamma=0.8, epsilon=0.05, rng=0)
    guess = model.solve(0.8, [0] * 5).value + np.array([0, 9, 9, 9, 0])
    assert result.error_of(guess) <= 0.1
    assert result.error_of(guess + 1) >= 1


@pytest.mark.parametrize(("threshold", "side"), [(0.4, "above"), (0.7, "below")])
def test_a_threshold_is_decided_without_an_accuracy(threshold, side):
    result = bc.optimize(LAKE, gamma=0.99, threshold=threshold, **CHANCE)
    assert (result.decision, result.certified) == (side, True)
    assert result.error > 0.02


def test_a_threshold_on_costs_keeps_their_sign():
    model = random_model(1)
    least = model.solve(0.8, minimize=True).start
    assert (
        bc.optimize(model, gamma=0.8, minimize=True, threshold=least + 0.3, rng=0).decision
        == "below"
    )


def test_a_relative_error_on_a_rare_event():
    rows = [
        (s, None, s + 1, p, float(s == 2 and goes), s == 2 or not goes)
        for s in range(3)
        for p, goes in ((0.01, True), (0.99, False))
    ]
    model = bc.Model.from_outcomes(*zip(*rows, strict=True), start=0)
    result = bc.evaluate(model.simulator(known_support=True), gamma=1, relative=0.1, **CHANCE)
    assert holds(result.start, 1e-6)
    assert result.error <= 0.1 * result.start.lower
    assert result.samples < 1e7  # plain episodes would need about 10⁹


def test_a_declared_support_makes_deterministic_steps_nearly_free():
    taxi = bc.Model.from_gymnasium("Taxi-v4")
    result = bc.optimize(taxi.simulator(known_support=True), gamma=0.95, epsilon=1e-6, rng=0)
    assert result.certified
    assert holds(result.start, taxi.solve(0.95).start)
    assert result.samples <= 2 * 3000


def test_a_declared_support_closes_a_free_loop():
    result = bc.optimize(LAKE.simulator(known_support=True), gamma=1, epsilon=0.03, rng=0)
    assert result.certified
    assert covers(result, LAKE.solve(1))
    assert 0.823529 - LAKE.solve(1, result.policy).start <= result.policy_gap


def test_an_unbounded_queue_is_explored_only_as_far_as_it_matters():
    source = bc.Simulator(queue, states=None, actions=2, reward_range=(-1.05, 0), terminates=False)
    result = bc.optimize(source, gamma=0.9, start=0, epsilon=0.1, rng=0)
    assert result.certified
    assert holds(result.start, queue_model().solve(0.9).start)
    assert len(result.states) < 40
    again = bc.evaluate(source, result.policy, gamma=0.9, start=0, epsilon=0.1, rng=1)
    assert holds(again.start, queue_model().solve(0.9, result.policy).start)


def test_a_comparison_is_decided_or_says_that_it_cannot_tell():
    model = random_model(8)
    best, other = model.solve(0.8).policy, random_policy(model, 0)
    assert bc.compare(model, best, other, gamma=0.8, epsilon=1e-3, rng=0).decision == "above"
    assert bc.compare(model, other, best, gamma=0.8, epsilon=1e-3, rng=0).decision == "below"
    equal = bc.compare(model, best, best, gamma=0.8, max_samples=20_000, rng=0)
    assert (equal.decision, equal.stop_reason, equal.samples) == (None, "budget", 20_000)
    assert equal.error < 0.15


def test_a_horizon_with_a_discount_is_certified_by_episodes():
    source, policy = bc.from_gymnasium("FrozenLake-v1", access="episodes"), LAKE.solve(0.95).policy
    result = bc.evaluate(source, policy, gamma=0.95, horizon=100, epsilon=0.03, rng=0)
    assert result.certified
    assert holds(result.start, LAKE.solve(0.95, policy, horizon=100).start)


@pytest.mark.parametrize(("gamma", "ending"), [(0.7, 0), (1, 0.3)])
def test_the_exact_optimum_is_identified(gamma, ending):
    model = random_model(9, ending=ending)
    result = bc.optimize(model, gamma=gamma, policy_gap=0, rng=0)
    assert (result.certified, result.policy_gap) == (True, 0)
    assert result.policy == model.solve(gamma).policy


def test_a_short_budget_says_how_much_more_it_needs():
    model = random_model(1)
    short = bc.evaluate(model, [0] * 5, gamma=0.8, epsilon=0.01, max_samples=20_000, rng=0)
    whole = bc.evaluate(model, [0] * 5, gamma=0.8, epsilon=0.01, rng=0)
    assert (short.certified, short.stop_reason) == (False, "budget")
    assert 0.5 < (short.samples + short.samples_needed) / whole.samples < 3


@pytest.mark.parametrize(
    ("ask", "words", "truth"),
    [
        (
            lambda: bc.optimize(LAKE, gamma=1, epsilon=0.02, **CHANCE),
            "states [0, 1, 2, 3]",
            0.823529,
        ),
        (lambda: bc.optimize(LAKE, gamma=1, epsilon=0.02, rng=0), "states [0, 1, 2, 3]", 0.823529),
        (lambda: bc.evaluate(LAKE, ALWAYS_UP, gamma=1, epsilon=0.02, rng=0), "never ends", 0),
        (lambda: bc.evaluate(LAKE, ALWAYS_UP, gamma=0.9, relative=0.1, rng=0), "zero has no", 0),
        (lambda: bc.evaluate(LAKE, ALWAYS_UP, gamma=0.9, threshold=0, rng=0), "may equal it", 0),
        (lambda: bc.optimize(LAKE, gamma=0.99, policy_gap=0, rng=0), "are tied", 0.542026),
    ],
    ids=["free loop", "unbounded free loop", "endless policy", "zero", "on the threshold", "ties"],
)
def test_a_run_that_cannot_finish_says_why(ask, words, truth):
    result = ask()
    assert (result.certified, result.stop_reason) == (False, "stalled")
    assert words in result.notes[0]
    assert result.start.lower - 1e-6 <= truth <= result.start.upper + 1e-6


def test_a_real_loop_that_never_ends_is_given_up_in_good_time():
    source = bc.Simulator(
        lambda s, a, rng: (1, 0, s == 0 and rng.random() < 0.5), states=2, reward_range=(0, 1)
    )
    result = bc.evaluate(source, gamma=1, start=0, epsilon=0.01, **CHANCE)
    assert result.stop_reason == "stalled"
    assert "states [1]" in result.notes[0]
    assert result.samples < 10**6


def test_an_unbounded_total_on_discovered_states_stops_at_once():
    source = bc.Simulator(
        lambda s, a, rng: (s + 1, 1, rng.random() < 0.5), states=None, reward_range=(0, 1)
    )
    result = bc.evaluate(source, gamma=1, start=0, epsilon=0.1, rng=0)
    assert (result.stop_reason, result.start.upper) == ("stalled", math.inf)
    assert "return_range" in result.notes[0]


def test_a_false_return_range_is_noticed():
    with pytest.raises(bc.AssumptionError, match="return_range"):
        bc.evaluate(
            random_model(0, spread=5),
            [0] * 5,
            gamma=0.9,
            start=bc.ALL,
            return_range=(0, 1),
            epsilon=0.01,
            rng=0,
        )


@pytest.mark.parametrize("highest", [1e307, 1e-200])
def test_rewards_that_floats_cannot_square_are_refused(highest):
    source = bc.Simulator(lambda s, a, rng: (0, 0, False), states=1, reward_range=(0, highest))
    with pytest.raises(bc.InputError, match="Rescale"):
        bc.evaluate(source, gamma=0.9, epsilon=0.1)


def test_an_absorbing_state_in_arrays_ends_the_process():
    model = bc.Model.from_arrays([[[0.5, 0.5]], [[0, 1]]], [[1], [0]], layout="sas", start=0)
    result = bc.evaluate(model, gamma=1, epsilon=0.1, rng=0)
    assert result.certified
    assert holds(result.start, 2)


def test_a_discount_near_one_does_not_begin_with_an_endless_episode():
    source = bc.Simulator(
        lambda s, a, rng: (int(rng.random() < 0.3), s, False), states=2, reward_range=(0, 1)
    )
    result = bc.evaluate(source, gamma=0.999999, start=0, epsilon=1, max_samples=10**5, rng=0)
    assert result.history[0].samples < 2000


def test_a_horizon_past_the_limit_is_refused():
    with pytest.raises(bc.InputError, match="past the limit"):
        bc.evaluate(random_model(0), [0] * 5, gamma=1, horizon=10**6, epsilon=1)


def test_a_step_with_too_few_parameters_is_refused():
    with pytest.raises(bc.InputError, match=r"step\(state, action, rng\)"):
        bc.Simulator(lambda state, rng: (0, 0, False), states=1, reward_range=(0, 1))


def test_a_comparison_says_when_its_decision_came_first_and_can_go_on():
    model = random_model(0)
    best, worst = (model.solve(0.5, minimize=flag).policy for flag in (False, True))
    asked = {"gamma": 0.5, "start": 0, "epsilon": 0.005, "rng": 0}
    assert "at the decision" in repr(bc.compare(model, best, worst, **asked))
    assert bc.compare(model, best, worst, threshold=None, **asked).error <= 0.005


@pytest.mark.parametrize("policy", [lambda state, step: 0, [lambda state: 0] * 3])
def test_a_policy_of_the_step_must_be_mappings(policy):
    with pytest.raises(bc.InputError, match="one mapping for each step"):
        bc.evaluate(LAKE, policy, gamma=1, horizon=3, epsilon=0.1)


def test_draws_get_past_bounds_that_are_at_their_limit():
    result = bc.optimize(LAKE, gamma=1, horizon=100, epsilon=0.05, max_samples=700_000, **CHANCE)
    assert result.certified
