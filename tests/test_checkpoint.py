"""A resumed run is the unbroken run, and a file that does not fit is left alone."""

import enum
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from data import save_checkpoint
from data.simulators import CELLS, Counted, climb, essence, holds, ladder, ladder_value, queue

import bellcert as bc
from bellcert._run.checkpoint import Checkpoint

PUSH, REST = (dict.fromkeys(CELLS, action) for action in ("push", "rest"))
OPEN = {"states": None, "actions": 2, "reward_range": (-1.2, 0), "start": 0}
MODES = {
    "all states": lambda **k: bc.evaluate(
        ladder(), PUSH, gamma=0.8, epsilon=0.2, start=bc.ALL, **k
    ),
    "candidate": lambda **k: bc.optimize(ladder(), gamma=0.8, epsilon=0.1, **k),
    "horizon": lambda **k: bc.optimize(ladder(), gamma=1, horizon=3, epsilon=0.1, **k),
    "compare": lambda **k: bc.compare(ladder(), PUSH, REST, gamma=0.8, epsilon=0.1, **k),
    "open": lambda **k: bc.optimize(bc.Simulator(queue, **OPEN), gamma=0.7, epsilon=0.1, **k),
    "episodes": lambda **k: bc.evaluate(
        bc.from_gymnasium("Blackjack-v1"), lambda o: int(o[0] < 17), gamma=1, epsilon=0.2, **k
    ),
    "exploring": lambda **k: bc.optimize(
        bc.from_gymnasium("FrozenLake-v1", access="episodes"), gamma=0.7, epsilon=0.1, **k
    ),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.ckpt"


def ask(path, source=None, **options):
    given = {"gamma": 0.8, "epsilon": 0.2, "checkpoint": path}
    return bc.optimize(source or ladder(), **given | options)


@pytest.mark.parametrize("mode", MODES)
def test_any_file_that_a_kill_could_leave_resumes_to_the_unbroken_result(mode, path, monkeypatch):
    unbroken, files, save = essence(MODES[mode](rng=1)), [], Checkpoint.save

    def save_and_keep(self, saved):
        save(self, saved)
        files.append(path.read_bytes())

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", save_and_keep)
        patch.setattr(Checkpoint, "is_due", True)
        assert essence(MODES[mode](rng=1, checkpoint=path)) == unbroken
    for index in np.linspace(0, len(files) - 1, 5).astype(int):
        path.write_bytes(files[index])
        assert essence(MODES[mode](checkpoint=path)) == unbroken


def test_a_killed_process_resumes(path):
    script = f"""
import os, signal, bellcert as bc
from data.simulators import Counted, ladder
counted = Counted()
def step(*arguments):
    if counted.calls == 3000:
        os.kill(os.getpid(), signal.SIGKILL)
    return counted(*arguments)
bc.optimize(ladder(step), gamma=0.8, epsilon=0.05, rng=1, checkpoint={str(path)!r})
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent)
    assert done.returncode == -signal.SIGKILL
    assert essence(ask(path, epsilon=0.05)) == essence(ask(None, epsilon=0.05, rng=1))


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError("licence server")])
def test_an_interrupted_run_resumes_and_keeps_to_a_new_budget(path, error):
    try:
        first = ask(path, ladder(Counted(fail_at=3000, error=error)), epsilon=0.05, rng=1)
    except OSError:
        first = error.result
    assert first.stop_reason == "interrupted"
    assert ask(path, epsilon=0.05, max_samples=3010).samples <= 3010
    assert essence(ask(path, epsilon=0.05)) == essence(ask(None, epsilon=0.05, rng=1))


def test_a_finished_run_goes_on_to_a_smaller_epsilon(path):
    coarse, step = ask(path, rng=2), Counted()
    fine = ask(path, ladder(step), epsilon=0.05)
    assert fine.certified
    assert holds(fine, ladder_value(0.8))
    assert fine.history[: len(coarse.history)] == coarse.history
    assert step.calls == fine.samples - coarse.samples + 64  # the probe is run again


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"gamma": 0.7}, "gamma"),
        ({"delta": 0.1}, "delta"),
        ({"rng": 3}, "rng"),
        ({"start": CELLS[1]}, "start"),
        ({"source": ladder(reward_range=(-1, 1))}, "the declarations"),
        ({"source": ladder(lambda s, a, rng: climb(s, "rest", rng))}, "what the simulator draws"),
    ],
)
def test_another_problem_is_refused(path, change, named):
    ask(path, rng=2)
    before = path.read_bytes()
    with pytest.raises(bc.InputError, match=f"differs in {named}") as caught:
        ask(path, **change)
    assert path.read_bytes() == before
    assert not hasattr(caught.value, "result")


def test_a_damaged_or_foreign_file_is_left_untouched(path):
    ask(path, rng=2)
    whole = path.read_bytes()
    bc.Model.from_gymnasium("FrozenLake-v1").save(path)
    flipped = whole[:400] + bytes([whole[400] ^ 1]) + whole[401:]
    for content in (path.read_bytes(), b"", b"notes", whole[: len(whole) // 2], flipped):
        path.write_bytes(content)
        with pytest.raises(bc.InputError, match="damaged or is not a checkpoint"):
            ask(path)
        assert path.read_bytes() == content


class Cell(NamedTuple):
    name: str
    height: int


def test_labels_that_would_not_come_back_are_refused(path):
    step = Counted()
    with pytest.raises(bc.InputError, match="cannot be stored"):
        ask(path, ladder(step, actions=list(enum.Enum("Move", "rest push"))))
    assert step.calls == 0

    def finds_one(state, action, rng):
        after, *rest = climb(state, action, rng)
        return Cell(*after), *rest

    with pytest.raises(bc.InputError, match="cannot be stored") as caught:
        ask(path, ladder(finds_one, states=None), epsilon=0.01, rng=0)
    assert holds(caught.value.result, ladder_value(0.8))


def test_the_saved_format_opens_and_resumes(path):
    shutil.copy(save_checkpoint.PATH, path)
    saved = Checkpoint(path).load()
    assert sorted(saved.discovered) == CELLS
    assert saved.candidate is not None
    result = ask(path, ladder(states=None), **save_checkpoint.QUESTION)
    assert result.certified
    assert holds(result, ladder_value(save_checkpoint.QUESTION["gamma"]))
    assert list(result.history[: len(saved.position.history)]) == saved.position.history
