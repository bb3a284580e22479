"""The examples run, and their answers are right."""

import runpy
from pathlib import Path

import numpy as np
from data.simulators import holds

import bellcert as bc


def run(name):
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))


def test_gymnasium_policy():
    assert run("gymnasium_policy")["result"].certified


def test_inventory():
    result = run("inventory")["result"]
    assert result.certified
    assert result.policy[0] > 0


def test_reachability():
    result = run("reachability")["result"]
    assert result.decision == "below"
    assert holds(result, 0.2**4)


def test_q_learning():
    done = run("q_learning")
    truth = bc.Model.from_gymnasium("FrozenLake-v1", desc=done["LAKE"]).solve(done["GAMMA"]).q
    assert np.abs(done["Q"] - truth).max() <= done["result"].error_of(done["Q"]) <= done["EPSILON"]
