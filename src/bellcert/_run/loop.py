"""The one loop: plan a batch, draw it, absorb it, check, and decide whether to stop."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from bellcert._conclusion import conclude, record_check
from bellcert._errors import MAX_SAMPLES, AssumptionError, InputError
from bellcert._jobs import Draws, combine
from bellcert._planning.batch import plan, scout
from bellcert._planning.goal import Goal, next_goal
from bellcert._report.progress import Show
from bellcert._result import Check, Result, StopReason
from bellcert._run.absorbing import absorb
from bellcert._run.blocks import Drawer, cut_into_blocks, within
from bellcert._run.opening import Opening
from bellcert._run.stalling import endless, truncation, why_stuck, why_unbounded
from bellcert._run.workers import Workers
from bellcert._solve.linear import threads_for
from bellcert._stopping import has_request, is_met

_SCOUTING_STEPS = 4096


@dataclass(frozen=True)
class Limits:
    """The budgets of a call that `began` at this time of the monotonic clock."""

    max_samples: int | None
    max_seconds: float | None
    began: float

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.began


class Run:
    """Drives the study of `opening` to a result."""

    def __init__(self, opening: Opening, limits: Limits, workers: Workers, show: Show) -> None:
        self.opening, self.limits, self.workers, self.show = opening, limits, workers, show
        self.source, self.checkpoint = opening.drawn_source, opening.checkpoint
        self.study, self.position, self.nursery = opening.fresh()
        self._notes: list[str] = []
        self._earlier_seconds = 0.0
        self._intact = False  # whether the batch under way may be saved and absorbed
        self._has_working = False  # whether the study has been checked since it was loaded

    def finish(self) -> Result:
        """The result. If an error ends the run, the bounds so far ride on it as `result`."""
        try:
            reason = self._run()
        except AssumptionError:
            raise  # the bounds rest on what has just been refuted
        except Exception as error:
            if self.position.history or not isinstance(error, InputError):
                vars(error)["result"] = self._result("interrupted")
                error.add_note("The bounds certified so far are in this exception's `result`.")
            raise
        return self._result(reason)

    def _run(self) -> StopReason:
        try:
            return self._advance()
        except KeyboardInterrupt:
            return "interrupted"
        except AssumptionError:
            self._intact = False
            raise
        finally:
            if self._intact:
                self._wind_up()

    def _advance(self) -> StopReason:
        self.position.samples = self.opening.probe()
        with self._changing():
            if (resumed := self.opening.resumed()) is not None:
                self.study, self.position, self.nursery = resumed
                self._earlier_seconds = max((c.seconds for c in self.position.history), default=0)
            reason = self._verdict() or self._prepare()
        while reason is None:
            if not self._draw():
                return "budget"
            with self._changing():
                drew_pairs = any(isinstance(job, Draws) for job in self.position.jobs)
                absorb(self.source, self.opening.setting, self.study, self.position)
                if not (drew_pairs and self._scouting()):
                    self._check()
                    reason = self._verdict() or self._prepare()
        return reason

    def _wind_up(self) -> None:
        """Save first, so that a resumed run finishes the batch that this one only began."""
        with _interrupts_held():
            self._save()
            if self.position.blocks_done:
                absorb(self.source, self.opening.setting, self.study, self.position)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Ctrl-C waits for the change to finish, and an error marks it as half done."""
        with _interrupts_held() as interrupts, threads_for(self.study.space.n_states):
            self._intact = False
            yield
            self._intact = True
        if interrupts:
            raise KeyboardInterrupt

    @property
    def _allowance(self) -> int:
        return min(self.limits.max_samples or MAX_SAMPLES, MAX_SAMPLES) - self.position.samples

    def _goal(self) -> Goal:
        return next_goal(self.study, self.position.samples, self._allowance)

    def _verdict(self) -> StopReason | None:
        study, history = self.study, self.position.history
        if is_met(study.question, study.standing()):
            return "certified"
        cause = why_unbounded(study)
        if cause is None and self._has_working:
            cause = why_stuck(study, history, self.limits.max_samples, free=self.source.trusted)
        if cause is not None:
            self._notes.append(cause)
            return "stalled"
        return "budget" if self._allowance <= 0 else None

    def _prepare(self) -> StopReason | None:
        """Plan the next batch, unless one is under way."""
        study, position = self.study, self.position
        if position.jobs:
            return None
        if position.history and not self._has_working:
            study.check()  # a finished run that goes on is planned from the working of a check
            self._has_working = True
        goal = self._goal()
        self.nursery.review(study, goal)
        position.begin(scout(study, self.source, goal) or plan(study, self.source, goal))
        if not position.jobs:
            return "budget"
        for analysis in study.analyses:
            analysis.release()
        if len(position.history) == 1:
            self._save()
        return None

    def _scouting(self) -> bool:
        """Go straight on to newly found states, as long as that costs little."""
        position = self.position
        overdue = position.unchecked > max(_SCOUTING_STEPS, position.samples / 4)
        if not (self.study.space.closed or overdue):
            position.begin(scout(self.study, self.source, self._goal(), midway=True))
        return bool(position.jobs)

    def _draw(self) -> bool:
        """Draw the rest of the batch, in block order. False if a budget ends it early."""
        position, problem = self.position, self.study.main.problem
        drawer = Drawer.of(self.source, problem, self.opening.setting.policies, position)
        drawn = sum(part.steps for parts in position.harvests for part in parts)
        remaining = cut_into_blocks(self.source, position.jobs)[position.blocks_done :]
        blocks = within(remaining, self._allowance - drawn)
        error, aim, total = self._forecast()
        with closing(self.workers.harvests(drawer, blocks)) as harvests:
            for block in blocks:
                if self.limits.elapsed >= (self.limits.max_seconds or math.inf):
                    return False
                harvest = next(harvests)
                position.harvests[block.job].append(harvest)  # one step, which Ctrl-C cannot split
                drawn += harvest.steps
                samples = position.samples + drawn
                self.show(samples, error, aim, total and max(total - samples, 0))
                if self.checkpoint is not None and self.checkpoint.is_due:
                    with self._changing():
                        self._save()
        return len(blocks) == len(remaining)

    def _forecast(self) -> tuple[float, float | None, int | None]:
        """For the progress bar: the error, the one aimed at, and the samples at the likely end."""
        error, budget = self.study.standing().error, self.limits.max_samples
        if not has_request(self.study.question):
            return error, None, budget
        aim = self._goal().aim
        if not self.position.history or error == math.inf:
            return error, aim, budget
        total = self.position.samples * min(error / aim, MAX_SAMPLES) ** 2
        return error, aim, math.ceil(min(total, budget or MAX_SAMPLES))

    def _check(self) -> None:
        self.study.check()
        self.position.unchecked, self._has_working = 0, True
        self.position.history.append(self._entry())

    def _entry(self) -> Check:
        seconds = self._earlier_seconds + self.limits.elapsed
        return record_check(self.study, self.position.samples, seconds)

    def _save(self) -> None:
        if self.checkpoint is not None:
            position = self.position
            position.harvests = [[combine(self.study.space, parts)] for parts in position.harvests]
            self.checkpoint.save(self.opening.snapshot(self.study, position, self.nursery))

    def _result(self, reason: StopReason) -> Result:
        study = self.study
        with _interrupts_held(), threads_for(study.space.n_states):
            if self.position.unchecked:
                self._check()
            met = is_met(study.question, study.standing())
            if reason == "budget" and not met:
                self._notes += filter(
                    None, [endless(study, 1000, False), truncation(study.analyses)]
                )
            history = self.position.history or [self._entry()]
            notes = [*self._notes, *self.opening.source.notes_on(study.question)]
            return conclude(study, history, "certified" if met else reason, notes, certified=met)


@contextmanager
def _interrupts_held() -> Iterator[list[int]]:
    """Collect each Ctrl-C in a list, where it would otherwise raise."""
    received: list[int] = []
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield received
        return
    signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    try:
        yield received
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
