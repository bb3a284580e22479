"""Which steps, states and episodes the rows of a log stand for."""

from collections import Counter
from itertools import pairwise
from unittest import mock

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bellcert as bc
from bellcert._logs import files, passes
from bellcert._types import END


def table(text):
    """A frame from rows set apart by semicolons, with _ for a blank."""
    lines = "\n".join(",".join(row.split()) for row in text.split(";"))
    return pl.read_csv(lines.encode(), null_values="_")


def read(text, **options):
    frame = table(text)
    default = {"reward_range": (0, 9)} if "reward" in frame.columns else {"rewards": {}}
    return bc.read_log(frame, **default | options)


def cells(log):
    """The count and mean reward of each (state, action, next state)."""
    tally, (states, actions) = log.tally, log.space.pair_labels
    return {
        (states[pair], actions[pair], "END" if entered == END else log.states[entered]): (n, mean)
        for pair, entered, n, mean in zip(
            tally.pair, tally.successor, tally.count, tally.mean, strict=True
        )
    }


def moves(log):
    return {f"{state}>{entered}": n for (state, _, entered), (n, _) in cells(log).items()}


def episodes(log, gamma=0.5, horizon=None):
    return sorted(zip(*log.episodes(gamma, horizon), strict=True))


def starts(log):
    return {state: n for state, n in zip(log.states, log.first_states, strict=True) if n}


def acting(log):
    """The states that have pairs, and are not only entered on termination."""
    return sorted(log.states[s] for s in np.unique(log.space.pair_state) if log.visited[s])


FUNNEL = "episode time state; 1 2 b; 2 1 a; 1 1 a; 1 3 won; 3 1 a; 3 2 b"


def test_a_sequence_that_just_stops_needs_ends():
    with pytest.raises(bc.InputError, match=r"2 of 3 do.*ends='terminal'.*ends='censored'"):
        read(FUNNEL, terminal_states=["won"])


def test_drop_outs_are_steps_and_censored_rows_are_not():
    options = {"terminal_states": ["won"], "rewards": {"won": 8}}
    dropped, censored = (read(FUNNEL, ends=ends, **options) for ends in ("terminal", "censored"))
    assert moves(dropped) == {"a>b": 2, "a>END": 1, "b>END": 2}
    assert episodes(dropped) == [(0, 1, True), (0, 2, True), (4, 2, True)]
    assert moves(censored) == {"a>b": 2, "b>END": 1}
    assert episodes(censored) == [(0, 0, False), (0, 1, False), (4, 2, True)]
    for log in (dropped, censored):
        assert starts(log) == {"a": 3}
        assert acting(log) == ["a", "b"]
        assert log.declared.reward_range == (0, 8)
    assert repr(dropped) == "<Log: 5 steps, 3 episodes, 3 states>"


def test_a_horizon_cuts_episodes():
    log = read(FUNNEL, ends="terminal", terminal_states="won", rewards={"won": 8})
    assert episodes(log, horizon=1) == [(0, 1, False), (0, 1, False), (0, 1, True)]


def test_one_unbroken_run():
    log = read("state; a; b; a; a", terminates=False)
    assert moves(log) == {"a>b": 1, "b>a": 1, "a>a": 1}
    assert log.first_states is None
    assert log.episodes(0.9, None) is None


def test_flags_mark_the_episodes_of_a_sequence_with_no_ids():
    log = read("state reward terminated; a 1 0; b 2 1; a 4 1")
    assert moves(log) == {"a>b": 1, "b>END": 1, "a>END": 1}
    assert episodes(log) == [(2, 2, True), (4, 1, True)]


@pytest.mark.parametrize("flags", ["1 0", "0 1", "1 1"])
def test_a_last_row_may_show_the_final_state_alone(flags):
    step, final = flags.split()
    log = read(f"episode state action reward terminated; 1 a x 3 {step}; 1 z _ _ {final}")
    assert cells(log) == {("a", "x", "END"): (1, 3)}
    assert acting(log) == ["a"]


def test_a_reward_on_a_terminal_row_is_not_lost_in_silence():
    with pytest.raises(bc.InputError, match=r"Row 1 .* has a reward but no step"):
        read("episode state reward; 1 a 0; 1 won 1", terminal_states=["won"])


def test_steps_at_a_time_limit_are_left_out_however_they_ended():
    log = read(
        "episode state reward terminated truncated;"
        "1 a 0 0 0; 1 a 0 0 1; 2 a 0 0 0; 2 a 1 1 0; 3 a 1 1 0"
    )
    assert moves(log) == {"a>a": 2, "a>END": 1}


def test_cuts_that_would_favour_termination_are_refused():
    rows = "episode state reward terminated; 1 a 0 0; 1 a 1 1; 2 a 0 0; 3 a {} 0"
    with pytest.raises(bc.InputError, match="would overstate termination"):
        read(rows.format(0), ends="censored")
    assert moves(read(rows.format("_"), ends="censored")) == {"a>a": 1, "a>END": 1}


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("keep", {"a>b": 1, "b>c": 1, "c>d": 1}),
        ("first", {"a>c": 1}),
        ("last", {"b>d": 1}),
    ],
)
def test_repeated_times(choice, expected):
    rows = "episode time state; 1 2 c; 1 1 a; 1 1 b; 1 2 d; 2 2 a"
    with pytest.raises(bc.InputError, match=r"Row 2 .* same time as row 1 .*repeated_times="):
        read(rows, ends="censored")
    assert moves(read(rows, ends="censored", repeated_times=choice)) == expected


@pytest.mark.parametrize(
    ("choice", "expected", "first"),
    [
        ("drop", {"a>END": 1, "a>a": 1}, {"a": 2}),
        ("restart", {"a>END": 1, "a>a": 1, "b>a": 1}, {"a": 2, "b": 1}),
    ],
)
@pytest.mark.parametrize(
    "rows",
    [
        "episode state; 1 a; 1 D; 1 D; 1 b; 1 a; 2 a; 2 a",
        "episode time state next_state; 1 1 a D; 1 2 D D; 1 3 D b; 1 4 b a; 2 1 a a",
    ],
)
def test_rows_after_a_terminal_state(rows, choice, expected, first):
    options = {"terminal_states": ["D"], "ends": "censored"}
    with pytest.raises(bc.InputError, match=r"Row \d .*after_terminal="):
        read(rows, **options)
    log = read(rows, after_terminal=choice, **options)
    assert (moves(log), starts(log)) == (expected, first)
    assert ("b" in log.states) == ("b" in first)


def test_an_episode_that_begins_in_a_terminal_state_counts():
    log = read("episode state; 1 a; 1 D; 2 D", terminal_states=["D"], rewards={"D": 1})
    assert (starts(log), episodes(log)) == ({"a": 1, "D": 1}, [(0, 0, True), (1, 1, True)])
    assert "begin in a terminal state" in log.notes[0]


def test_a_jump_in_a_step_counter_is_pointed_out():
    log = read("time state; 0 a; 1 a; 2 a; 5 b", terminates=False)
    assert "jumps at row 3" in log.notes[0]


def test_truncated_is_not_terminated():
    log = read("episode state reward next_state terminated truncated; 1 a 1 b 0 1; 2 a 2 c 1 1")
    assert moves(log) == {"a>b": 1, "a>END": 1}
    assert episodes(log) == [(1, 1, False), (2, 1, True)]
    assert acting(log) == ["a", "b"]


def test_transition_rows_may_end_in_drop_outs():
    rows = "episode state next_state truncated; 1 a b 0; 1 b c 0; 2 a b 1"
    assert moves(read(rows)) == {"a>b": 2, "b>c": 1}
    assert "No step terminates" in read(rows).notes[0]
    assert moves(read(rows, ends="terminal")) == {"a>b": 2, "b>END": 1}
    with pytest.raises(bc.InputError, match="needs each episode's last row"):
        read(rows, ends="terminal", columns={"episode": None})


@pytest.mark.parametrize("later", ["1 3 c d", "1 9 b d"])
def test_an_episode_with_a_gap_gives_no_returns(later):
    rows = f"episode time state next_state; 1 0 a a; 1 1 a a; 1 2 a b; {later}"
    log = read(rows, terminates=False)
    assert (log.samples, log.first_states, log.episodes(1, None)) == (4, None, None)
    assert "Row 3 does not continue from row 2" in log.notes[0]
    with pytest.raises(bc.InputError, match="needs whole episodes"):
        read(rows, ends="terminal")


def test_an_unknown_order_gives_first_states_but_no_returns():
    rows = "episode state next_state terminated; 1 a _ 1; 2 b _ 1; 1 b a 0; 1 a b 0"
    log = read(rows)
    assert (log.samples, starts(log), log.episodes(1, None)) == (4, {"a": 1, "b": 1}, None)
    assert read(rows + "; 3 a b 0; 3 c d 0").first_states is None


def test_counts_stand_for_that_many_rows():
    counted = read("state next_state reward count; a b 1 2; a b 4 1; b a 0 1; b c 9 0")
    listed = read("state next_state reward; a b 1; a b 4; b a 0; a b 1")
    assert cells(counted) == cells(listed)
    assert counted.tally.squares.tolist() == pytest.approx([6, 0])
    for count in ("-1", "0.5", "_"):
        with pytest.raises(bc.InputError, match="not a number of steps"):
            read(f"state next_state count; a b 1; a b {count}")


def test_every_state_has_every_action_unless_it_only_ends_episodes():
    rows = "state action next_state terminated; 2 x 1 0; 1 y 0 1; 2 x 1 1"
    log = read(rows)
    assert (log.states, log.actions, log.space.closed) == ([0, 1, 2], ["x", "y"], False)
    assert (acting(log), log.space.n_pairs) == ([1, 2], 6)
    log = read(rows, states=["4", "3", "2", "1", "0"], actions=[*"zyx"], terminal_states=[4])
    assert (log.states, log.actions, log.space.closed) == ([*"43210"], [*"zyx"], True)
    assert (acting(log), log.space.n_pairs) == (["1", "2", "3"], 12)
    assert cells(log).keys() == {("2", "x", "1"), ("1", "y", "END"), ("2", "x", "END")}
    assert "enters ['0'] only on termination" in log.notes[0]


def test_a_reward_function_sees_final_labels_and_the_state_that_ends_an_episode():
    def pay(state, action, next_state):
        return state + (next_state or 0) + 4 * (action == "y")

    log = read(
        "episode state action; 1 1 x; 1 2 y; 1 3 _; 2 1 y",
        rewards=pay,
        reward_range=(0, 9),
        ends="terminal",
    )
    assert cells(log) == {(1, "x", 2): (1, 3), (2, "y", "END"): (1, 9), (1, "y", "END"): (1, 5)}
    assert episodes(log, gamma=1) == [(5, 1, True), (12, 2, True)]


def test_a_state_named_in_an_option_may_be_rare_but_not_misspelt():
    rows = "state next_state; a Won"
    assert "['lost'], which the log never enters" in read(rows, rewards={"lost": 1}).notes[-1]
    with pytest.raises(bc.InputError, match="Write 'Won'"):
        read(rows, rewards={"won": 1})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reward_range": None}, "reward_range is needed"),
        ({"reward_range": (0, 1)}, "Row 1 .* reward 2.0, outside"),
        ({"terminates": False}, "Row 1 .*terminates=False"),
        ({"deterministic_rewards": True}, "deterministic_rewards=True"),
        ({"states": ["a"]}, "Row 1 .*'b' in column 'next_state', which is not in states="),
        ({"actions": 2}, "Row 0 .*'x' in column 'action', which is not in actions="),
        ({"actions": lambda state: ["other"]}, "takes action 'x' in state 'a'"),
        ({"actions": {"a": ["x", "y"]}}, "no entry for state 'b'"),
        ({"columns": {"episode": ["state", "action"]}}, "Join several into one"),
        ({"states": ["a", "b"], "terminal_states": ["c"]}, "terminal_states= names 'c'"),
        ({"rewards": {"b": 1}}, "has a reward column, and rewards="),
        ({"rewards": lambda *step: None, "columns": {"reward": None}}, "return one number"),
        ({"rewards": lambda *step: np.nan, "columns": {"reward": None}}, "NaN"),
        ({"rewards": {"b": 10}, "columns": {"reward": None}}, "outside reward_range"),
        ({"ends": "stop"}, "ends= must be 'terminal' or 'censored'"),
    ],
)
def test_options_are_checked_against_the_rows(options, message):
    with pytest.raises(bc.InputError, match=message):
        read("state action reward next_state terminated; a x 1 a 0; a x 2 b 1", **options)


@pytest.mark.parametrize("rows", ["episode state; 1 a; 2 a", "episode state next_state; 1 D a"])
def test_a_log_with_no_step(rows):
    with pytest.raises(bc.InputError, match="holds no step"):
        read(rows, ends="censored", terminal_states=["D"], after_terminal="drop")


STEP = st.tuples(st.integers(0, 300), st.sampled_from("xyz"), st.integers(0, 9))
EPISODE = st.tuples(st.lists(STEP, min_size=1, max_size=5), st.booleans())


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(EPISODE, min_size=1, max_size=6), st.randoms(use_true_random=False))
def test_both_forms_in_any_order_match_a_count_by_hand(paths, random):
    final = 999
    transitions, sequences, counts, returns = [], [], Counter(), []
    for episode, (steps, ended) in enumerate(paths):
        entered = [state for state, _, _ in steps[1:]] + [final]
        for time, (step, next_state) in enumerate(zip(steps, entered, strict=True)):
            terminated = ended and next_state == final
            transitions.append((episode, time, *step, terminated, next_state))
            sequences.append((episode, time, *step, terminated))
            counts[step[0], step[1], "END" if terminated else next_state] += 1
        sequences.append((episode, len(steps), final, None, None, False))
        returns.append((sum(r / 2**t for t, (_, _, r) in enumerate(steps)), len(steps), ended))
    names = ["episode", "time", "state", "action", "reward", "terminated", "next_state"]
    for rows in (transitions, sequences):
        random.shuffle(rows)
        frame = pl.DataFrame(rows, names[: len(rows[0])], orient="row")
        log = bc.read_log(frame, reward_range=(0, 9), ends="censored")
        assert {cell: n for cell, (n, _) in cells(log).items()} == counts
        assert episodes(log) == sorted(returns)
        assert starts(log) == Counter(steps[0][0] for steps, _ in paths)
        assert log.states == sorted(log.states)


def all_that_is_read(frame, **options):
    try:
        log = bc.read_log(frame, reward_range=(0, 1), **options)
    except bc.InputError as error:
        return str(error)
    counts = {cell: (n, round(mean, 9)) for cell, (n, mean) in cells(log).items()}
    whole = log.episodes(0.5, 3) and episodes(log, horizon=3)
    return counts, whole, log.first_states is not None and starts(log), log.notes


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    batch_rows=st.integers(1, 9),
    fault=st.sampled_from([None, "row lost", "row moved", "row twice", "slower clock"]),
    ends=st.sampled_from([None, "terminal"]),
    repeated_times=st.sampled_from([None, "last"]),
)
def test_episodes_read_in_turn_are_read_as_if_all_at_once(seed, batch_rows, fault, **options):
    rng, rows = np.random.default_rng(seed), []
    for episode in range(6):
        path, tick = rng.integers(3, size=rng.integers(2, 6)), 1
        if fault == "slower clock" and episode > 3:
            tick = 2
        for time, (state, entered) in enumerate(pairwise(path)):
            last = time == len(path) - 2 and rng.random() < 0.7
            action, reward = rng.integers(1 + episode // 2), rng.integers(3) / 2
            rows.append((episode, tick * time, state, action, reward, entered, last))
    chosen = rng.integers(len(rows))
    if fault in ("row moved", "row twice"):
        rows.append(rows[chosen])
    if fault in ("row moved", "row lost"):
        del rows[chosen]
    names = ["episode", "time", "state", "action", "reward", "next_state", "terminated"]
    frame = pl.DataFrame([tuple(map(float, row)) for row in rows], names, orient="row")

    with mock.patch.object(files, "BATCH_ROWS", batch_rows):
        in_turn = all_that_is_read(frame, **options)
    with mock.patch.object(passes, "whole_episodes", side_effect=passes.Scattered):
        assert in_turn == all_that_is_read(frame, **options)


@pytest.mark.parametrize("decimals", [1, 15])
def test_whole_episodes_in_order_are_never_all_held(monkeypatch, decimals):
    monkeypatch.setattr(files, "BATCH_ROWS", 10_001)
    monkeypatch.delattr(passes.Reader, "_all_at_once")
    reward = np.random.default_rng(0).random(30_000).round(decimals)
    episode, state = np.divmod(np.arange(30_000), 3)
    columns = {"episode": episode, "state": state, "next_state": state + 1, "reward": reward}
    log = bc.read_log(pl.DataFrame(columns), reward_range=(0, 1), ends="terminal")
    assert log.episodes(0.5, None).total == pytest.approx(reward.reshape(-1, 3) @ [1, 0.5, 0.25])


def test_counted_rows_have_the_moments_of_their_steps():
    tally = read("state next_state reward count; a a 1 3; a a 9 0; a a 4 5; a a 2 2").tally
    steps = np.repeat([1, 4, 2], [3, 5, 2])
    assert (tally.count[0], tally.low[0], tally.high[0]) == (10, 1, 4)
    assert (tally.mean[0], tally.squares[0]) == pytest.approx((steps.mean(), 10 * steps.var()))
