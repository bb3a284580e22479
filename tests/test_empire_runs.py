"""EmpIRE on users' simulators: counting, stopping short, refusals, and the figures."""

import itertools
import json

import numpy as np
import polars as pl
import pytest
from test_empire_bounds import example

import bellcert as bc
from bellcert import empire
from bellcert.empire._rules import Case, lighter
from bellcert.empire.reproduce import reproduce


class Coin:
    """Pays a uniform reward, doubled by "bet", and ends one time in four."""

    def __init__(self, fail_at=None, error=None):
        self.calls, self.fail_at, self.error = 0, fail_at, error

    def __call__(self, state, action, rng):
        self.calls += 1
        if self.calls == self.fail_at:
            raise self.error
        ended = rng.random() < 0.25
        return "out" if ended else "in", rng.random() * (2 if action == "bet" else 1), ended

    def simulator(self, **declared):
        declared = {"states": ["in", "out"], "reward_range": (0, 2)} | declared
        return bc.Simulator(self, actions=lambda s: ["hold", "bet"] * (s == "in"), **declared)


EVEN = {"in": {"hold": 0.5, "bet": 0.5}}
EVEN_VALUE = 0.75 / (1 - 0.2 * 0.75)


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
@pytest.mark.parametrize("estimator", [empire.PlugIn(), empire.RootSA(), empire.VarianceReduced()])
def test_every_step_of_a_simulator_is_counted(estimator, covariance):
    coin = Coin()
    result = empire.evaluate(
        coin.simulator(),
        EVEN,
        gamma=0.2,
        epsilon=0.1,
        estimator=estimator,
        covariance=covariance,
        rng=0,
    )
    assert result.samples == coin.calls == result.tables.draws.sum()
    assert len(result.history) > 1
    assert result.error_of({"in": EVEN_VALUE}) <= 2 * result.error
    bet = result.at("in", "bet")
    assert bet.lower <= 1 + 0.15 * EVEN_VALUE <= bet.upper
    assert np.isnan(result.at("out").value)


def test_optimizing_a_labelled_simulator():
    result = empire.optimize(Coin().simulator(), gamma=0.2, epsilon=0.1, rng=0)
    assert (result.policy, result.policy_gap) == ({"in": "bet"}, 0)
    assert result.at("in", "hold").lower <= 0.5 + 0.15 / 0.85 <= result.at("in", "hold").upper
    assert json.loads(result.to_json())["certified"]
    assert "Theorem 3" in repr(result)


def test_a_vectorised_simulator_with_a_random_policy():
    def step(state, action, rng):
        return rng.integers(2, size=len(state)), action * 1.0, False

    source = bc.Simulator(
        step, states=2, actions=2, reward_range=(0, 1), deterministic_rewards=True, vectorized=True
    )
    result = empire.evaluate(source, [[0.75, 0.25]] * 2, gamma=0.5, epsilon=0.01, rng=0)
    assert np.abs(result.value - 0.5).max() <= result.error
    # Rewards that are fixed for each action are noisy once the action is random.
    for policy, r_max in (([[0.75, 0.25]] * 2, 1), ([0, 1], 0)):
        assert empire.Problem.of(source, policy, 0.5, optimizing=False).r_max == r_max


def test_one_seed_gives_one_result():
    seed = np.random.SeedSequence(1)
    first, again, other = (
        empire.evaluate(example(), gamma=0.9, epsilon=0.1, rng=rng).value[0]
        for rng in (seed, seed, 2)
    )
    assert first == again != other


def test_a_model_takes_any_number_of_draws():
    result = empire.evaluate(example(), gamma=0.9, sweeps=1e14, rng=0)
    assert abs(result.value[0] - 9.75) <= result.error < 1e-5


@pytest.mark.parametrize("budget", [0, 10**7])
def test_a_budget_returns_valid_bounds_and_what_is_missing(budget):
    asked = {"gamma": 0.9, "epsilon": 0.001, "rng": 0}
    result = empire.evaluate(example(), max_samples=budget, **asked)
    assert (result.certified, result.stop_reason) == (False, "budget")
    assert result.samples <= budget
    assert result.lower[0] <= 9.75 <= result.upper[0]
    assert result.samples + result.samples_needed <= empire.evaluate(example(), **asked).samples
    assert len(result.history) == (2 if budget else 0)


def test_an_impossible_epsilon_ends_at_the_limit_of_samples():
    result = empire.optimize(example(actions=2), gamma=0.9, epsilon=1e-300, rng=0)
    assert (result.stop_reason, result.samples_needed) == ("budget", None)
    assert result.lower[0] <= 9.75 <= result.upper[0]


@pytest.mark.parametrize("fail_at", [1, 30_000])
def test_a_simulators_exception_carries_the_result_so_far(fail_at):
    source = Coin(fail_at, RuntimeError("down")).simulator()
    with pytest.raises(RuntimeError, match="down") as caught:
        empire.evaluate(source, EVEN, gamma=0.2, epsilon=0.001, rng=0)
    result = caught.value.result
    assert result.lower[0] <= EVEN_VALUE <= result.upper[0]
    assert bool(result.history) == (result.error < 0.5) == (fail_at > 1)
    assert not result.certified


def test_ctrl_c_returns_the_last_epoch():
    source = Coin(30_000, KeyboardInterrupt()).simulator()
    result = empire.evaluate(source, EVEN, gamma=0.2, epsilon=0.001, rng=0)
    assert (result.stop_reason, result.error) == ("interrupted", result.history[-1].error)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"reward_range": (0, 1)}, "outside reward_range"),
        ({"terminates": False}, "terminates=False"),
        ({"deterministic_rewards": True}, "deterministic_rewards=True"),
        ({"support": lambda state, action: [("in", 0.0, False)]}, "declared support"),
    ],
)
def test_a_false_declaration_is_refused_with_no_result(declared, message):
    with pytest.raises(bc.AssumptionError, match=message) as caught:
        empire.optimize(Coin().simulator(**declared), gamma=0.2, epsilon=1, rng=0)
    assert not hasattr(caught.value, "result")


@pytest.mark.parametrize("estimator", [empire.PlugIn(), empire.RootSA(warm_start=False)])
def test_a_models_draws_are_checked_too(estimator):
    source = empire.two_state(0.9, 1).simulator(reward_range=(0, 0.95))
    with pytest.raises(bc.AssumptionError, match="outside reward_range"):
        empire.evaluate(source, gamma=0.9, epsilon=1, estimator=estimator, rng=0)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"gamma": 1}, "needs gamma < 1"),
        ({"delta": 0}, "delta must be"),
        ({"epsilon": 0}, "epsilon must be"),
        ({"epsilon": None}, "exactly one of"),
        ({"sweeps": 10**6}, "exactly one of"),
        ({"epsilon": None, "sweeps": 100}, r"Use sweeps=\d+ or more"),
        ({"covariance": "dense"}, "covariance must be"),
        ({"estimator": empire.RootSA}, r"such as empire.RootSA\(\)"),
        ({"source": "FrozenLake-v1"}, "can be put in any state"),
        ({"source": Coin().simulator(states=None)}, "list them in states="),
        ({"source": example(actions=2)}, "needs a policy"),
        ({"source": example(actions=2), "policy": {}}, "No state has an action"),
        ({"source": example(actions=2), "policy": {0: 0}}, "no action for state 1"),
        ({"source": bc.Simulator(print, states=5001, reward_range=(0, 1))}, "dense"),
    ],
)
def test_bad_input_is_refused(changed, message):
    with pytest.raises(bc.InputError, match=message):
        empire.evaluate(**{"source": example(), "gamma": 0.9, "epsilon": 0.1} | changed)


def test_functionals_and_examples_refuse_bad_input():
    with pytest.raises(bc.InputError, match="pass a Model"):
        empire.complexity(Coin().simulator(), 0.9)
    with pytest.raises(bc.InputError, match="gamma must be"):
        empire.two_state(0.25, 1)
    with pytest.raises(bc.InputError, match="actions must be"):
        empire.two_state(0.9, 1, actions=3)


def test_the_lighter_rule_doubles_from_four_squared_horizons():
    checks = lighter(Case(optimizing=False, lam=1, gamma=0.9, epsilon=0.1), rng=0).checks
    warm_start = 200
    assert [steps // 2 - warm_start for steps, _ in checks] == [400 * 2**m for m in range(7)]
    assert checks[-1][1] <= 0.1 < checks[-2][1]


def test_reproduce_writes_every_figure_with_its_numbers(tmp_path, monkeypatch, capsys):
    cheap = [Case(*case, 0.1) for case in itertools.product((False, True), (1.0, 1.5), (0.8, 0.9))]
    monkeypatch.setattr("bellcert.empire.reproduce.CASES", cheap)
    monkeypatch.setattr("bellcert.empire._experiments.TRACED", cheap[0])
    paths = reproduce(tmp_path / "new", trials=1, rng=0, progress=True)
    names = [f"figure-{n}.{kind}" for n in ("1a", "1b", "2", "3", "4") for kind in ("png", "csv")]
    assert [path.name for path in paths] == names
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in paths[::2])
    run, saving, error = (pl.read_csv(path) for path in paths[1:6:2])
    assert run.select("rule", "series").n_unique() == 6
    assert saving.height == 3 * 4
    assert saving.filter(rule="printed", gamma=0.9)["median_sweeps"].to_list() == [289_452] * 2
    assert (error["mean_error"] < error["mean_bound"]).all()
    assert "100%" in capsys.readouterr().err


def test_reproduce_refuses_bad_input(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(bc.InputError, match="output folder"):
        reproduce(tmp_path / "file")
    with pytest.raises(bc.InputError, match="trials must be"):
        reproduce(tmp_path, trials=0)
