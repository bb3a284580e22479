"""Answers from logs that were simulated from known models."""

import gymnasium as gym
import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest

import bellcert as bc
from bellcert._logs import markov

GAMMA, DELTA, TRIALS = 0.8, 0.2, 30
STATES, ACTIONS = 3, 2
START = np.array([0.6, 0.3, 0.1])
POLICY = {0: 1, 1: 0, 2: {0: 0.5, 1: 0.5}}

# Outcome number STATES is termination.
_design = np.random.default_rng(0)
PROBABILITY = _design.dirichlet([2, 2, 2, 1.5], (STATES, ACTIONS))
REWARD = _design.random((STATES, ACTIONS, STATES + 1))
_state, _action, _outcome = np.indices(REWARD.shape).reshape(3, -1)
MODEL = bc.Model.from_outcomes(
    _state,
    _action,
    _outcome % STATES,
    PROBABILITY.ravel(),
    REWARD.ravel(),
    _outcome == STATES,
    start=dict(enumerate(START)),
)
BEHAVIOUR = MODEL.solve(GAMMA, np.full((STATES, ACTIONS), 0.5))


def simulate(rng, episodes, *, adaptive=False, censoring=(0, 0, 0)):
    """Transition rows in a random order. Adaptive behaviour repeats what has just paid well."""
    episode, state = np.arange(episodes), rng.choice(STATES, episodes, p=START)
    action, batches = rng.integers(ACTIONS, size=episodes), []
    while len(episode):
        chance = rng.random((len(episode), 1))
        outcome = (chance > PROBABILITY[state, action].cumsum(axis=1)[:, :-1]).sum(axis=1)
        reward, ended, entered = REWARD[state, action, outcome], outcome == STATES, outcome % STATES
        step = {"episode": episode, "time": np.full(len(episode), len(batches)), "state": state}
        step |= {"action": action, "reward": reward, "next_state": entered, "terminated": ended}
        batches.append(pl.DataFrame(step))
        fresh = rng.integers(ACTIONS, size=len(episode))
        action = np.where(adaptive & (reward > 0.5), action, fresh)
        going = ~ended & (rng.random(len(episode)) >= np.take(censoring, entered))
        episode, state, action = episode[going], entered[going], action[going]
    rows = pl.concat(batches)
    return rows[rng.permutation(rows.height)]


def read(rows, **options):
    return bc.read_log(rows, reward_range=(0, 1), **options)


def covers(interval, truth):
    return interval.lower <= truth <= interval.upper


def assert_rare(misses, rate=DELTA):
    assert binomtest(int(sum(misses)), len(misses), rate, alternative="greater").pvalue > 1e-3


def funnel(rng, users):
    """A user goes on to the cart, the checkout and a purchase with chances 0.4, 0.5 and 0.6."""
    reached = 1 + (rng.random((users, 3)) < [0.4, 0.5, 0.6]).cumprod(axis=1).sum(axis=1)
    time, user = np.nonzero(np.arange(4)[:, None] < reached)
    stage = np.array(["visit", "cart", "checkout", "purchase"])[time]
    return pl.DataFrame({"user": user, "time": time, "stage": stage})


def test_a_funnel_certifies_its_conversion_rate(tmp_path):
    funnel(np.random.default_rng(1), 20_000).write_csv(path := tmp_path / "funnel.csv")
    options = {
        "columns": {"episode": "user", "state": "stage"},
        "rewards": {"purchase": 1},
        "terminal_states": ["purchase"],
    }
    with pytest.raises(bc.InputError, match=r"ends='terminal' if .* ends='censored' if "):
        bc.read_log(path, **options)
    log = bc.read_log(path, ends="terminal", **options)
    result = bc.evaluate(log, gamma=1, return_range=(0, 1), epsilon=0.015)
    assert result.certified
    assert "episode" in result.certificates
    assert covers(result.start, 0.4 * 0.5 * 0.6)
    censored = bc.read_log(path, ends="censored", **options)
    assert bc.evaluate(censored, gamma=1, return_range=(0, 1)).start.lower > 0.9


@pytest.mark.parametrize("form", ["transitions", "sequences"])
def test_the_behaviour_is_covered_when_censoring_depends_on_the_state(form):
    misses, errors = [], []
    for rng in np.random.default_rng(2).spawn(TRIALS):
        rows = simulate(rng, 2000, censoring=(0.5, 0, 0.1))
        result = bc.evaluate(
            read(rows if form == "transitions" else as_sequences(rows), ends="censored"),
            gamma=GAMMA,
            delta=DELTA,
        )
        misses.append(not (result.certified and covers(result.start, BEHAVIOUR.start)))
        errors.append(result.error)
    assert_rare(misses)
    assert np.mean(errors) < 0.15 * BEHAVIOUR.start


def as_sequences(rows):
    """Each censored episode gets a last row with the state in which it was last seen."""
    last = rows.filter(
        pl.col("time") == pl.col("time").max().over("episode"), ~pl.col("terminated")
    )
    seen = last.select("episode", pl.col("time") + 1, state="next_state")
    return pl.concat([rows.drop("next_state"), seen], how="diagonal")


def test_other_policies_are_covered_when_the_behaviour_adapts():
    truth, best = MODEL.solve(GAMMA, POLICY), MODEL.solve(GAMMA)
    misses, errors = [], []
    for rng in np.random.default_rng(3).spawn(TRIALS):
        log = read(simulate(rng, 2000, adaptive=True, censoring=(0, 0.3, 0)), states=STATES)
        keywords = {"gamma": GAMMA, "delta": DELTA}
        other, optimum = bc.evaluate(log, POLICY, **keywords), bc.optimize(log, **keywords)
        difference = bc.compare(log, best.policy, POLICY, **keywords)
        loss = best.start - MODEL.solve(GAMMA, optimum.policy).start
        misses.append(
            [
                not covers(other.start, truth.start),
                not ((other.lower <= truth.value) & (truth.value <= other.upper)).all(),
                not covers(optimum.start, best.start) or loss > optimum.policy_gap + 1e-12,
                not covers(difference.start, best.start - truth.start),
            ]
        )
        errors.append(max(other.error, optimum.error))
    for column in zip(*misses, strict=True):
        assert_rare(column)
    assert np.mean(errors) < 0.2 * truth.start


def test_an_outcome_too_rare_to_be_seen_is_covered():
    jackpot, rng = 1e-4, np.random.default_rng(4)
    misses, unseen = [], 0
    for wins in rng.binomial(2000, jackpot, TRIALS):
        rows = pl.DataFrame(
            {"state": "play", "next_state": ["won", "lost"], "count": [wins, 2000 - wins]}
        )
        log = bc.read_log(rows, rewards={"won": 1000}, terminal_states=["won", "lost"])
        result = bc.evaluate(log, gamma=1, return_range=(0, 1000), delta=DELTA)
        misses.append(not covers(result.at("play"), 1000 * jackpot))
        unseen += wins == 0
        assert result.error < 10
    assert unseen > TRIALS / 2
    assert_rare(misses)


def test_a_time_limit_does_not_inflate_termination():
    """Every episode has at most two rows, and pays 1 a step until a fair coin ends it."""
    ended = np.random.default_rng(5).random((20_000, 2)) < 0.5
    time, episode = np.nonzero([np.ones(len(ended), bool), ~ended[:, 0]])
    rows = {"episode": episode, "time": time, "state": 0, "reward": 1}
    rows = pl.DataFrame(rows | {"terminated": ended[episode, time]})
    result = bc.evaluate(read(rows, ends="censored"), gamma=GAMMA)
    assert covers(result.start, 1 / (1 - GAMMA / 2))
    assert result.error < 0.06


@pytest.mark.parametrize("ignored", [(), ("episode", "time")])
def test_transition_rows_give_one_answer_in_any_order(ignored):
    rows = simulate(np.random.default_rng(6), 500).drop(ignored)
    one, other = (
        bc.evaluate(read(order), gamma=GAMMA) for order in (rows, rows.sort("reward", "state"))
    )
    assert one.states == other.states
    assert one.error == pytest.approx(other.error, rel=1e-9)
    np.testing.assert_allclose([one.lower, one.upper], [other.lower, other.upper], rtol=1e-9)


def test_an_unvisited_pair_widens_the_bounds_and_is_asked_for():
    rows = simulate(np.random.default_rng(7), 4000).drop("episode")
    whole = bc.evaluate(read(rows), POLICY, gamma=GAMMA)
    avoided = rows.remove(state=0, action=POLICY[0])
    result = bc.evaluate(read(avoided), POLICY, gamma=GAMMA, epsilon=0.3)
    assert covers(result.at(0), MODEL.solve(GAMMA, POLICY).value[0])
    assert result.error > 5 * whole.error
    assert not result.certified
    assert (0, POLICY[0]) == result.needs[0][:2]


def with_memory(rng, episodes):
    """From the hub, an episode mostly goes back to the side from which it came."""
    came = rng.integers(2, size=episodes)
    went = came ^ (rng.random(episodes) < 0.3)
    path = np.stack([came, np.full(episodes, 2), went + 3], axis=1)
    names = np.array(["left", "right", "hub", "left exit", "right exit"])
    return pl.DataFrame({"episode": np.arange(episodes).repeat(3), "state": names[path.ravel()]})


def test_a_log_that_is_not_markov_is_not_certified():
    rows = with_memory(np.random.default_rng(8), 400)
    result = bc.evaluate(bc.read_log(rows, rewards={"left exit": 1}, ends="terminal"), gamma=GAMMA)
    assert not result.certified
    assert "not Markov: state 'hub' gave next state" in result.notes[0]
    assert "after state" in result.notes[0]


def test_memory_in_the_behaviour_counts_against_the_chain_alone():
    log = read(simulate(np.random.default_rng(9), 20_000, adaptive=True))
    assert "under the logged behaviour" in log.markov_failure(by_action=False)
    assert log.markov_failure(by_action=True) is None


def test_a_time_limit_marked_as_termination_is_found():
    rows = simulate(np.random.default_rng(10), 1000).filter(pl.col("time") < 5)
    rows = rows.with_columns(pl.col("terminated") | (pl.col("time") == 4))
    failure = read(rows).markov_failure(by_action=True)
    assert "gave termination" in failure
    assert "at places 5 to 8 of an episode" in failure


def test_a_reward_that_remembers_is_found():
    rng = np.random.default_rng(11)
    state = rng.integers(2, size=1000)
    rows = pl.DataFrame({"state": state, "reward": (np.roll(state, 1) + 2 * rng.random(1000)) / 3})
    assert "its mean" in read(rows, terminates=False).markov_failure(by_action=True)


def test_false_alarms_are_no_more_common_than_allowed(monkeypatch):
    monkeypatch.setattr(markov, "FALSE_ALARM", 0.1)
    alarms = []
    for rng in np.random.default_rng(12).spawn(2 * TRIALS):
        rows = simulate(rng, rng.choice([10, 100, 1000]), adaptive=True, censoring=(0.3, 0, 0))
        alarms.append(read(rows).markov_failure(by_action=True) is not None)
    assert_rare(alarms, 0.1)


def two_doors(first_states):
    rows = {"episode": range(len(first_states)), "state": first_states}
    return pl.DataFrame(rows).with_columns(
        action=pl.lit("x"), reward=1, next_state=pl.lit("end"), terminated=True
    )


def test_a_first_state_needs_an_action_too():
    log = bc.read_log(two_doors(["a", "b"] * 50), reward_range=(0, 1))
    with pytest.raises(bc.InputError, match="no action for state 'b'"):
        bc.evaluate(log, {"a": "x"}, gamma=0.5)


def test_error_of_counts_a_first_state_that_was_never_seen():
    options = {"states": ["a", "b", "end"], "terminal_states": ["end"], "reward_range": (0, 1)}
    result = bc.evaluate(bc.read_log(two_doors(["a"] * 500), **options), gamma=0.5)
    assert result.error_of({"a": 1, "b": 1e9, "end": 0}) > 1e8


def test_a_state_that_only_ended_episodes_is_not_claimed_to_be_worth_nothing():
    result = bc.evaluate(bc.read_log(two_doors(["a"] * 500), reward_range=(0, 1)), gamma=0.5)
    assert result.at("end").upper >= 2


@pytest.mark.parametrize("policy", [{"a": "x", "end": "nonsense"}, {"a": "x"}.__getitem__])
def test_a_policy_is_not_asked_about_a_state_that_only_ended_episodes(policy):
    log = bc.read_log(two_doors(["a"] * 500), reward_range=(0, 1))
    assert covers(bc.evaluate(log, policy, gamma=0.5).start, 1)


@pytest.mark.parametrize("clock", ["step", "day", "moment"])
def test_episodes_that_lost_their_first_rows_give_no_start(clock):
    rng, (episode, step) = np.random.default_rng(0), np.divmod(np.arange(8000), 4)
    day = rng.integers(12, size=2000)[episode] + step
    columns = {"episode": episode, "step": step, "day": day, "state": step, "next_state": step + 1}
    columns["moment"] = day + rng.random(2000)[episode]
    rows = pl.DataFrame(columns | {"reward": rng.integers(2, size=8000), "terminated": step == 3})

    def value(rows):
        log = bc.read_log(rows, reward_range=(0, 1), columns={"time": clock})
        return bc.evaluate(log, gamma=1, return_range=(0, 4))

    whole, cut = value(rows), value(rows.filter(day >= 6))
    assert whole.start.lower < 2 < whole.start.upper
    assert cut.start is None
    assert "lost their first rows" in " ".join(cut.notes)
    assert cut.lower[0] < 2 < cut.upper[0]
    assert 4 not in [need.state for need in cut.needs]
    # Without times nothing is doubted. The doubt must not have given the states more of δ.
    untimed = bc.read_log(rows.filter(day >= 6), reward_range=(0, 1))
    trusting = bc.evaluate(untimed, gamma=1, return_range=(0, 4))
    assert trusting.start is not None
    assert cut.lower == pytest.approx(trusting.lower, abs=1e-9)


def test_recorded_automatic_resets_are_not_taken_for_starts():
    envs = gym.make_vec("FrozenLake-v1", 8, vectorization_mode="sync", desc=["SF", "HG"])
    rng, episode, rows = np.random.default_rng(0), np.arange(8), []
    state, _ = envs.reset(seed=0)
    for _ in range(2000):
        entered, reward, ended, cut, _ = envs.step(rng.integers(4, size=8))
        rows += zip(episode, state, reward, entered, ended, strict=True)
        state, episode = entered, episode + 8 * (ended | cut)
    names = ["episode", "state", "reward", "next_state", "terminated"]
    frame = pl.DataFrame(dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)))

    raw = bc.evaluate(bc.read_log(frame, reward_range=(0, 1)), gamma=0.5)
    assert raw.start is None
    assert "automatic reset" in raw.notes[0]
    log = bc.read_log(frame, reward_range=(0, 1), terminal_states=[2, 3], after_terminal="drop")
    start = bc.evaluate(log, gamma=0.5).start
    exact = bc.Model.from_gymnasium(envs.envs[0]).solve(0.5, np.full((4, 4), 0.25)).start
    assert exact / 2 < start.lower < exact < start.upper


@pytest.mark.parametrize("form", [dict, lambda table: table.get])
def test_states_may_have_their_own_actions(form):
    rows = pl.DataFrame(
        [("new", "run", 2, "worn"), ("worn", "run", 0, "worn"), ("worn", "fix", -1, "new")],
        ["state", "action", "reward", "next_state"],
        orient="row",
    ).with_columns(count=10**5)
    actions = form({"new": ["run"], "worn": ["fix", "run"]})
    log = bc.read_log(
        rows, reward_range=(-1, 2), states=["new", "worn"], actions=actions, terminates=False
    )
    best = bc.optimize(log, gamma=0.9)
    assert best.policy == {"new": "run", "worn": "fix"}
    assert best.lower[0] < 1.1 / 0.19 < best.upper[0] < best.lower[0] + 0.1


def test_a_log_without_actions_cannot_be_optimised():
    log = bc.read_log(pl.DataFrame({"state": [0], "next_state": [0]}), rewards={0: 1})
    with pytest.raises(bc.InputError, match="no action column"):
        bc.optimize(log, gamma=0.5)
