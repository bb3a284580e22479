"""Runs methods on cases over several seeds, and judges every answer against the exact one."""

import math
import multiprocessing
import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from statistics import median
from unittest import mock

import numpy as np
from case import Case
from report import Target
from scipy import stats

import bellcert as bc
from bellcert import empire
from bellcert._analysis import Budget
from bellcert._planning.freezing import Nursery

PROCESSES = 2
ROUNDING = 1e-9
MAX_SECONDS = 60  # a run that cannot finish is reported, and does not hold up the others
IMPLAUSIBLE = 0.01


@dataclass(frozen=True)
class Trial:
    steps: int
    certified: bool
    wrong: bool
    seconds: float = math.nan


Method = Callable[[Case, int], Trial]


@dataclass(frozen=True)
class Trials:
    """One method on one case, with one run for each seed."""

    runs: Sequence[Trial]

    @property
    def steps(self) -> float:
        return median(run.steps for run in self.runs)

    @property
    def seconds(self) -> float:
        return median(run.seconds for run in self.runs)

    @property
    def wrong(self) -> int:
        return sum(run.wrong for run in self.runs)


def soundness(measured: Iterable[Trials], delta: float, who: str) -> list[Target]:
    """That every run finished, and was wrong no more often than δ explains."""
    runs = [run for trials in measured for run in trials.runs]
    wrong, finished = sum(run.wrong for run in runs), sum(run.certified for run in runs)
    plausible = stats.binom.sf(wrong - 1, len(runs), delta) > IMPLAUSIBLE
    return [
        Target(f"{who}: every run certifies", f"{finished} of {len(runs)}", finished == len(runs)),
        Target(f"{who}: runs with a wrong bound, within δ", f"{wrong} of {len(runs)}", plausible),
    ]


def excludes(lower, truth, upper) -> bool:
    """Whether any true value lies outside its bounds."""
    return bool(np.any((truth < lower - ROUNDING) | (truth > upper + ROUNDING)))


def value_alone(case: Case, seed: int) -> Trial:
    return _judge(case, *_ask(case, seed))


def with_policy_gap(case: Case, seed: int) -> Trial:
    return _judge(case, *_ask(case, seed, policy_gap=None))


def with_support(case: Case, seed: int) -> Trial:
    return _judge(case, *_ask(case, seed, known_support=True))


def local_alone(case: Case, seed: int) -> Trial:
    """Users cannot choose certificates, so this replaces the run's split of δ."""
    split = Budget(local=math.log(case.delta)), Nursery(-math.inf, False)
    with (
        mock.patch("bellcert._run.opening.split_delta", return_value=split),
        # Episodes would spend steps on bets that have no δ.
        mock.patch("bellcert._planning.batch.prefers_episodes", return_value=False),
    ):
        result, seconds = _ask(case, seed)
    if set(result.certificates) != {"local"}:
        raise RuntimeError(f"The local certificate was not alone: {result.certificates}.")
    return _judge(case, result, seconds)


def measure(jobs: Sequence[tuple[Case, Method]], seeds: int) -> dict[tuple[Case, Method], Trials]:
    """Each job with the seeds 0 to `seeds` − 1."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # idle BLAS threads would count as processor time
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(PROCESSES, context, initializer=_load_kernels) as pool:
        started = {
            (case, method): [pool.submit(method, case, seed) for seed in range(seeds)]
            for case, method in jobs
        }
        try:
            return {job: Trials([run.result() for run in runs]) for job, runs in started.items()}
        finally:
            pool.shutdown(cancel_futures=True)


def _ask(case: Case, seed: int, *, policy_gap=math.inf, known_support=False):
    source, policy = case.source(known_support=known_support), case.truth.policy
    asked = {
        "gamma": case.gamma,
        "epsilon": case.epsilon,
        "delta": case.delta,
        "start": bc.ALL if case.target == "all" else None,
        "return_range": case.return_range,
        "max_seconds": MAX_SECONDS,
        "progress": False,
        "rng": seed,
    }
    began = time.process_time()
    if case.task == "evaluate":
        result = bc.evaluate(source, policy, **asked)
    else:
        result = bc.optimize(
            source, policy_gap=0 if case.task == "identify" else policy_gap, **asked
        )
    return result, time.process_time() - began


def _judge(case: Case, result: bc.Result, seconds: float) -> Trial:
    # Intervals only narrow, so one that was wrong at any check is still wrong at the last.
    truth = case.truth
    claims = [(result.lower, truth.value, result.upper), (result.q_lower, truth.q, result.q_upper)]
    if case.target == "start":
        claims.append((result.start.lower, truth.start, result.start.upper))
    if result.policy is not None:
        loss = case.targets @ (truth.value - case.model.solve(case.gamma, result.policy).value)
        claims.append((-math.inf, loss, result.policy_gap))
    wrong = any(excludes(*claim) for claim in claims)
    return Trial(result.samples, result.certified, wrong, seconds)


def _load_kernels() -> None:
    """Keeps the loading of compiled code out of the times."""
    for task in ("evaluate", "optimise"):
        with_policy_gap(Case(task, "", empire.two_state(0.9, 1, actions=2), 0.9, 0.1, "all"), 0)
