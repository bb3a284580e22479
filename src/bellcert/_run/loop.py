"""The one loop: plan a batch, draw it, absorb it, check, and decide whether to stop."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from bellcert._conclusion import conclude, record_check
from bellcert._errors import MAX_SAMPLES, AssumptionError
from bellcert._jobs import Draws, Harvest, Job, combine, renumber
from bellcert._planning.batch import plan, scout
from bellcert._planning.goal import Goal, next_goal
from bellcert._policy import probe_states, require_repeatable
from bellcert._result import Check, Result, StopReason
from bellcert._run.blocks import Drawer, cut_into_blocks
from bellcert._run.checkpoint import Checkpoint
from bellcert._run.opening import Opening
from bellcert._run.stalling import endless, why_stuck, why_unbounded
from bellcert._run.workers import Workers
from bellcert._sources.source import Generative, Novel
from bellcert._stopping import is_met
from bellcert._tally import Tally

_SCOUTING_STEPS = 4096


@dataclass(frozen=True)
class Limits:
    max_samples: int | None
    max_seconds: float | None


class Run:
    """Drives the study of `opening`. `show(samples, error, goal, samples left)` reports progress."""

    def __init__(
        self,
        opening: Opening,
        limits: Limits,
        workers: Workers,
        checkpoint: Checkpoint | None,
        show: Callable[[int, float, float | None, int | None], None],
        began: float,
    ) -> None:
        self.opening, self.limits, self.workers = opening, limits, workers
        self.source, self.study, self.position = opening.source, opening.study, opening.position
        self.checkpoint, self.show, self.began = checkpoint, show, began
        self.position.history = [Check(*entry) for entry in self.position.history]
        self.notes: list[str] = []
        self._earlier_seconds = self.position.history[-1][-1] if self.position.history else 0.0
        self._planned_from_a_check = False

    def finish(self) -> Result:
        try:
            reason = self._advance()
        except KeyboardInterrupt:
            reason = "interrupted"
        except AssumptionError:
            raise
        except _DrawFailed as failure:
            error = failure.error
            error.result = self._conclude("interrupted")  # type: ignore[attr-defined]
            error.add_note("The bounds certified so far are in this exception's `result`.")
            raise error from error.__cause__
        return self._conclude(reason)

    def _advance(self) -> StopReason:
        with _interrupts_deferred():
            reason = self._verdict() or self._prepare()
        while reason is None:
            if not self._draw():
                return "budget"
            with _interrupts_deferred():
                self._absorb()
                if not self._scouting():
                    self._check()
                    reason = self._verdict() or self._prepare()
        return reason

    @property
    def _allowance(self) -> int:
        return min(self.limits.max_samples or MAX_SAMPLES, MAX_SAMPLES) - self.position.samples

    @property
    def _history(self) -> list[Check]:
        return self.position.history  # type: ignore[return-value]

    def _goal(self) -> Goal:
        return next_goal(self.study, self.position.samples, self._allowance)

    def _verdict(self) -> StopReason | None:
        if is_met(self.study.question, self.study.standing()):
            return "certified"
        cause = why_unbounded(self.study)
        if cause is None and self._planned_from_a_check:
            free = isinstance(self.source, Generative) and self.source.trusted
            cause = why_stuck(self.study, self._history, self.limits.max_samples, free=free)
        if cause is not None:
            self.notes.append(cause)
            return "stalled"
        return "budget" if self._allowance <= 0 else None

    def _prepare(self) -> StopReason | None:
        """Plan the next batch, unless one is under way."""
        if self.position.jobs:
            return None
        if self._history and not self._planned_from_a_check:
            self.study.check()  # a finished run that goes on needs the working of its last check
            self._planned_from_a_check = True
        goal = self._goal()
        self.opening.nursery.review(self.study, goal)
        self._begin(scout(self.study, self.source, goal) or plan(self.study, self.source, goal))
        if not self.position.jobs:
            return "budget"
        if self._history:
            self._save_if_due()
        return None

    def _scouting(self) -> bool:
        """Go straight on to newly found states, as long as that costs little."""
        position = self.position
        if self.study.space.closed or position.unchecked > max(
            _SCOUTING_STEPS, position.samples / 4
        ):
            return False
        self._begin(scout(self.study, self.source, self._goal()))
        return bool(position.jobs)

    def _begin(self, jobs: list[Job]) -> None:
        self.position.jobs, self.position.blocks_done = jobs, 0
        self.position.harvests = [[] for _ in jobs]

    def _draw(self) -> bool:
        """Draw the rest of the batch, in block order. False if a budget ends it early."""
        position, problem, goal = self.position, self.study.main.problem, self._goal()
        drawer = Drawer(
            self.source, problem.space, problem.returns, self.opening.setting.policies,
            problem.start, position.entropy, position.batch, position.jobs,
        )  # fmt: skip
        blocks = cut_into_blocks(self.source, position.jobs)[position.blocks_done :]
        drawn = sum(part.steps for parts in position.harvests for part in parts)
        affordable = int(
            np.searchsorted(np.cumsum([b.steps for b in blocks]), self._allowance - drawn, "right")
        )
        error, wanted = self.study.standing().error, position.samples * min(goal.distance, 1e6) ** 2
        with closing(self.workers.harvests(drawer, blocks[:affordable])) as harvests:
            for block in blocks[:affordable]:
                if time.monotonic() - self.began >= (self.limits.max_seconds or math.inf):
                    return False
                try:
                    harvest = next(harvests)
                except AssumptionError:
                    raise
                except Exception as failure:
                    raise _DrawFailed(failure) from None
                position.harvests[block.job].append(harvest)
                position.blocks_done = block.number + 1
                drawn += harvest.steps
                samples = position.samples + drawn
                self.show(
                    samples,
                    error,
                    goal.aim,
                    int(min(max(wanted - samples, 0), self._allowance - drawn)),
                )
                self._save_if_due(drawn > 0 and bool(self._history))
        return affordable == len(blocks)

    def _absorb(self) -> None:
        """Take in the finished prefix of the batch, and move on to the next batch's seeds."""
        position, study, space = self.position, self.study, self.study.space
        harvests = [combine(space, parts) for parts in position.harvests]
        wider = space.extended(
            list(dict.fromkeys(x for harvest in harvests for x in harvest.novel))
        )
        harvests = [renumber(harvest, space, wider) for harvest in harvests]
        self._admit(wider, Tally.merge([harvest.tally for harvest in harvests]))
        for job, harvest in zip(position.jobs, harvests, strict=True):
            if harvest.steps:
                study.absorb(job, harvest)
            position.samples += harvest.steps
            position.unchecked += harvest.steps
        position.batch += 1
        self._begin([])

    def _admit(self, space, draws: Tally) -> None:
        """Check `draws` against all that was declared, and extend the study to `space`."""
        source, setting, study = self.source, self.opening.setting, self.study
        unlisted = np.empty(0, np.int64)
        if isinstance(source, Generative) and setting.support is not None and not space.closed:
            unlisted, novel = np.setdiff1d(draws.pair, setting.support.pair), Novel()
            listed = source.support(space, unlisted, novel)
            setting.support = Tally.merge([setting.support, listed or Tally.empty()])
            space = space.extended(list(novel))
        source.declared.check(space, draws, setting.support)
        if source.declared.deterministic_rewards:
            source.declared.check(space, Tally.merge([study.signed(study.main.known.tally), draws]))
        if space is not study.space or len(unlisted):
            study.widen(space)
        visits = np.bincount(space.pair_state[draws.pair], draws.count, space.n_states)
        for policy, analysis in zip(setting.policies, study.analyses, strict=False):
            if callable(policy) and analysis.problem.policy is not None:
                require_repeatable(policy, space, analysis.problem.policy, probe_states(visits))

    def _check(self) -> None:
        self.study.check()
        self.position.unchecked, self._planned_from_a_check = 0, True
        self._history.append(self._entry())

    def _entry(self) -> Check:
        seconds = self._earlier_seconds + time.monotonic() - self.began
        return record_check(self.study, self.position.samples, seconds)

    def _save_if_due(self, wanted: bool = True) -> None:
        if wanted and self.checkpoint is not None and self.checkpoint.is_due:
            self._save()

    def _save(self) -> None:
        if self.checkpoint is not None:
            position = self.position
            position.harvests = [[combine(self.study.space, parts)] for parts in position.harvests]
            self.checkpoint.save(self.opening.snapshot())

    def _conclude(self, reason: StopReason) -> Result:
        """Save first, so that a resumed run finishes the batch that this one only began."""
        with _interrupts_deferred(swallow=True):
            self._save()
            if self.position.blocks_done:
                self._absorb()
            if self.position.unchecked:
                self._check()
        history = self._history or [self._entry()]
        met = is_met(self.study.question, self.study.standing())
        if reason == "budget" and not met and (cause := endless(self.study, 1000, False)):
            self.notes.append(cause)
        notes = [*self.notes, *self.source.notes_on(self.study.question)]
        return conclude(self.study, history, "certified" if met else reason, notes, certified=met)


class _DrawFailed(Exception):
    """Carries an error from the user's simulator, or from the workers that ran it."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@contextmanager
def _interrupts_deferred(*, swallow: bool = False) -> Iterator[None]:
    """Hold back Ctrl-C while the state changes, so that it is never left half updated."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    received: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if received and not swallow:
        raise KeyboardInterrupt
