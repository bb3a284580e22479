"""The command line, run as a user runs it, on problems whose answers are known."""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

import bellcert as bc
from bellcert._cli import main
from bellcert._cli.spelling import respell

# From ("shop", 0), "=safe" pays 0.4 and ends; "risky" leads to ("shop", 1) with probability 0.8,
# where any action pays 1 and ends. So with gamma = 1 they are worth 0.4 and 0.8.
SHOP = """
import bellcert as bc

def step(state, action, rng):
    if state == ("shop", 1):
        return state, 1.0, True
    if action == "=safe":
        return state, 0.4, True
    return ("shop", 1), 0.0, rng.random() > 0.8

def make(step=step, states=(("shop", 0), ("shop", 1))):
    actions, start = ["=safe", "risky"], ("shop", 0)
    return bc.Simulator(step, states=states, actions=actions, reward_range=(0, 1), start=start)

calls = iter(range(10**9))

def fragile_step(state, action, rng):
    if next(calls) > 20_000:
        raise KeyError("lost the licence server")
    return step(state, action, rng)

def deaf_step(state, action, rng):
    import random
    return step(state, action, random)

def bold(state):
    return "risky"

shop, fragile, deaf = make(), make(fragile_step), make(deaf_step)
"""
ASK = "--gamma 1 --return-range 0 1 --rng 1"


class Run(NamedTuple):
    status: int
    out: str
    err: str

    def holds(self, value):
        start = json.loads(self.out)["start"]
        return self.status == 0 and start["lower"] <= value <= start["upper"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("shop.py").write_text(SHOP)
    Path("safe.csv").write_text("state,action\n\"('shop', 0)\",=safe\n\"('shop',1)\",risky\n")
    # Half of the users who reach the cart pay, and half reach it: a quarter convert.
    visits = [["visit"], ["visit"], ["visit", "cart"], ["visit", "cart", "paid"]] * 500
    rows = [(user, *seen) for user, stages in enumerate(visits) for seen in enumerate(stages)]
    pl.DataFrame(rows, ["user", "day", "stage"], orient="row").write_csv("funnel.csv")
    bc.Model.from_gymnasium("FrozenLake-v1").save("lake.npz")
    return lambda line: Run(main(shlex.split(line)), *capsys.readouterr())


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "bellcert", "optimize", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--policy-gap" in done.stdout
    assert " numpy\n" not in done.stderr


def test_optimize_steps_a_real_environment(run):
    assert run("optimize FrozenLake-v1 --gamma 0.99 --epsilon 0.1 --rng 1 --json").holds(0.542026)


def test_make_passes_arguments_to_the_environment(run):
    line = "optimize FrozenLake-v1 --make is_slippery=false --gamma 0.9 --epsilon 0.05 --rng 1"
    assert run(f"{line} --json").holds(0.9**5)


def test_a_written_policy_is_evaluated_and_drawn(run):
    found = run(f"optimize shop.py:shop {ASK} --epsilon 0.05 --out best.csv --plot best.png")
    assert found.status == 0
    assert "maximum expected total reward until termination" in " ".join(found.out.split())
    assert Path("best.png").read_bytes().startswith(b"\x89PNG")
    assert run(f"evaluate shop.py:shop --policy best.csv {ASK} --epsilon 0.05 --json").holds(0.8)


def test_a_policy_for_a_horizon_reads_back(run):
    ask = "lake.npz --known-support --gamma 1 --horizon 20 --epsilon 0.005 --rng 1 --json"
    policy = json.loads(run(f"optimize {ask} --out steps.parquet").out)["policy"]
    steps = [dict(enumerate(actions)) for actions in policy]
    truth = bc.Model.load("lake.npz").solve(1, steps, horizon=20).start
    assert truth > 0.18
    assert run(f"evaluate {ask} --policy steps.parquet").holds(truth)


def test_a_written_policy_covers_states_that_were_not_met(run):
    Path("line.py").write_text(
        "import bellcert as bc\n"
        "def step(length, action, rng):\n"
        "    return length + 1, float(action == '1'), False\n"
        "line = bc.Simulator(step, states=None, actions=lambda _: ['1', '0'], reward_range=(0, 1))"
    )
    ask = "line.py:line --gamma 0.5 --epsilon 0.3 --rng 1 --json"
    assert run(f"optimize {ask} --start 0 --out best.csv").holds(2)
    assert run(f"evaluate {ask} --start 1000 --policy best.csv").holds(2)


def test_minimize(run):
    assert run(f"optimize shop.py:shop {ASK} --minimize --epsilon 0.05 --json").holds(0.4)


@pytest.mark.parametrize("source", ["shop.py:shop", "shop.py:make --make states=None"])
def test_a_policy_of_probabilities_with_tuple_labels(run, source):
    Path("mixed.csv").write_text(
        "State;Action;Probability\n('shop',0);=safe;25%\n('shop',0);risky;0,75\n('shop',1);risky;\n"
    )
    assert run(f"evaluate {source} --policy mixed.csv {ASK} --epsilon 0.02 --json").holds(0.7)


def test_a_policy_in_an_array(run):
    best = bc.Model.load("lake.npz").solve(0.99).policy
    np.savez("policies.npz", best=[best.get(state, 0) for state in range(16)])
    line = "evaluate lake.npz --policy policies.npz:best --gamma 0.99 --epsilon 0.02 --rng 1 --json"
    assert run(line).holds(0.542026)


def test_a_policy_table_for_an_environment_that_only_resets(run):
    hands = [(own, shown, ace) for own in range(32) for shown in range(11) for ace in (False, True)]
    pl.DataFrame({"state": map(str, hands), "action": [1] * len(hands)}).write_csv("hit.csv")
    line = "evaluate Blackjack-v1 --policy hit.csv --gamma 1 --epsilon 0.1 --rng 1 --json"
    assert run(f"{line} --checkpoint run.ckpt").holds(-1)  # whoever always hits goes bust
    assert run(f"{line} --checkpoint run.ckpt").holds(-1)


@pytest.mark.parametrize(
    ("start", "value"), [("\"('shop', 1)\"", 1), ("\"'shop',0=0.5\" \"'shop',1=0.5\"", 0.7)]
)
def test_start_matches_by_text(run, start, value):
    line = f"evaluate shop.py:shop --policy safe.csv {ASK} --epsilon 0.02 --start {start} --json"
    assert run(line).holds(value)


def test_start_all(run):
    done = run(f"evaluate shop.py:shop --policy safe.csv {ASK} --epsilon 0.02 --start all --json")
    result = json.loads(done.out)
    assert result["start"] is None
    assert result["value"] == pytest.approx([0.4, 1], abs=0.02)


def test_compare(run):
    done = run(f"compare shop.py:shop safe.csv shop.py:bold {ASK} --epsilon 0.01 --json")
    assert done.holds(-0.4)
    assert json.loads(done.out)["decision"] == "below"


def test_a_budget_that_runs_out_is_status_1(run):
    done = run(f"optimize shop.py:shop {ASK} --epsilon 0.001 --max-samples 1e3")
    assert done.status == 1
    assert "0.001 was asked for" in done.out


FUNNEL = "funnel.csv --columns episode=user time=day state=stage --terminal-states paid"


def test_a_log_runs_with_options_alone(run):
    assert run(f"evaluate {FUNNEL} --rewards paid=1 --ends terminal {ASK} --json").holds(0.25)


def test_a_log_with_rewards_per_action_or_from_a_function(run):
    Path("moves.csv").write_text("state,action,next_state,count\na,0,a,9000\na,1,a,9000\n")
    Path("cost.py").write_text("def pay(state, action, next_state):\n    return -2 * action\n")
    line = "optimize moves.csv --gamma 0.5 --minimize --start a --json"
    assert run(f"{line} --action-rewards 1=-2").holds(-4)
    assert run(f"{line} --rewards cost.py:pay --reward-range -2 0").holds(-4)
    assert "'2' is not one of the log's actions" in run(f"{line} --action-rewards 2=-2").err


def test_workers_a_cluster_and_a_resume_give_one_result(run):
    from distributed import LocalCluster

    def answer(options):
        done = run(f"optimize shop.py:shop {ASK} --epsilon 0.02 --json {options}")
        result = json.loads(done.out)
        return result["start"], result["samples"]

    expected = answer("")
    assert answer("--workers 2") == expected
    answer("--checkpoint run.ckpt --max-seconds 0.001")
    assert answer("--checkpoint run.ckpt") == expected
    with LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert answer(f"--scheduler {cluster.scheduler_address}") == expected
        assert cluster.scheduler.n_tasks > 0


@pytest.mark.parametrize("workers", [1, 2])
def test_a_simulator_that_raises_shows_the_error_and_the_result_so_far(run, workers):
    done = run(f"optimize shop.py:fragile {ASK} --epsilon 0.001 --workers {workers}")
    assert done.status == 2
    assert "in fragile_step: KeyError: 'lost the licence server'" in done.err
    assert "lies in" in " ".join(done.out.split())


def test_check(run):
    assert run("check shop.py:shop --rng 1").out.startswith("passed: ")
    deaf = run("check shop.py:deaf --rng 1")
    assert deaf.status == 2
    assert "rng" in deaf.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("optimize shop.py:shop --epsilon 0.1", "--gamma"),
        ("optimize shop.py:shop --gamma high", "high"),
        ("optimize shop.py:shop --gamma 2 --epsilon 0.1", "[0, 1]"),
        ("optimize shop.py:shop --gamma 0.9", "--max-samples"),
        ("optimize shop.py --gamma 1", "shop.py:name"),
        ("optimize shop.py:shpo --gamma 1", "does not define 'shpo'"),
        ("optimize shop.py:step --gamma 1", "wrap it in bellcert.Simulator"),
        ("optimize shop.py:calls --gamma 1", "it must be a Simulator"),
        ("optimize shop.py:shop --gamma 1 --reward-range 0 1", "Declare it in the file"),
        ("optimize lake.npz --gamma 1 --ends terminal", "--ends does not apply to a model"),
        ("optimize lake.npz --gamma 1 --start 16", "'16' is not one of the states"),
        (
            "optimize lake.npz --gamma 0.9 --epsilon 0.1 --reward-range 0 0.5",
            "--reward-range 0.0 0.5",
        ),
        ("optimize lake.npz --gamma 1 --rng -1", "--rng"),
        ("optimize lake.npz --gamma 1 --scheduler 127.0.0.1", "missing port"),
        ("optimize FrozenLake-v1 --gamma 1 --make map_name=9x9", "KeyError: '9x9'"),
        ("reproduce --out safe.csv", "safe.csv"),
        ("reproduce --trials 0", "trials"),
        ("optimize absent.csv --gamma 1", "There is no file absent.csv"),
        ("optimize FrozenLace-v1 --gamma 1", "FrozenLake"),
        ("optimize FrozenLake-v1 --gamma 1 --make 8x8", "name=value"),
        (f"evaluate {FUNNEL} --rewards paid=1 --gamma 1", "--ends"),
        (f"evaluate {FUNNEL} --rewards paid=much --gamma 1", "needs a number"),
    ],
)
def test_bad_input_is_status_2_with_the_cause(run, line, message):
    done = run(line)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("state,move\n0,1\n", "", "under the columns state and action"),
        ("state,action\n0,7\n", "", "row with state 0, action 7: '7' is not one of the actions"),
        ("state,action\n0,1\n0,2\n", "", "already has a row"),
        ("state,action,probability\n0,1,half\n", "", "must be a number"),
        ("state,action,probability\n0,1,0.5\n", "", "sum to 1"),
        ("state,action,probability\n0,1,nan\n", "", "sum to 1"),
        ("step,state,action\n0,0,1\n", "", "needs --horizon"),
        ("step,state,action\n1,0,1\n2,0,1\n", "--horizon 2", "steps must be 0 to 1"),
    ],
)
def test_bad_policy_files(run, table, options, message):
    Path("bad.csv").write_text(table)
    done = run(f"evaluate lake.npz --policy bad.csv --gamma 0.9 --epsilon 0.1 {options}")
    assert done.status == 2
    assert message in done.err


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--out absent/out.csv", "Nothing can be written in absent"),
        ("--checkpoint absent/run.ckpt", "Nothing can be written in absent"),
        ("--out out.doc", "must end in one of .csv"),
        ("--plot .", "is a folder"),
        ("--out ./safe.csv", "would overwrite"),
    ],
)
def test_bad_output_paths_are_refused_before_the_source_runs(run, option, message):
    Path("loud.py").write_text("print('started')")
    done = run(f"evaluate loud.py:source --policy safe.csv --gamma 1 {option}")
    assert (done.status, done.out) == (2, "")
    assert message in done.err


@pytest.mark.parametrize(
    ("code", "message"),
    [("x = 1\n1 / 0", "line 2, in <module>: ZeroDivision"), ("x = (", "line 1")],
)
def test_an_error_in_the_users_file_names_the_line(run, code, message):
    Path("broken.py").write_text(code)
    done = run("optimize broken.py:x --gamma 1")
    assert done.status == 2
    assert message in done.err


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Give max_samples or start=.", "Give --max-samples or --start."),
        ('Say ends="terminal".', 'Say --ends "terminal".'),
        ("although terminates=False", "although --no-terminates"),
        ('Pass columns={"time": "day", "action": None}', 'Pass --columns "time"="day" "action"='),
        ("The start 'max_samples' of max_samples.csv, other=1", None),
    ],
)
def test_keywords_in_messages_become_options(message, expected):
    names = ("max_samples", "start", "ends", "terminates", "columns")
    assert respell(message, names) == (expected or message)
