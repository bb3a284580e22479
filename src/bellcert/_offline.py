"""Questions about draws that are given rather than planned: logs and monitors."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace
from itertools import compress

import numpy as np

from bellcert._analysis import Analysis, Budget, Knowledge
from bellcert._candidate import Candidate, following
from bellcert._certificates.bonus import mean_ceiling
from bellcert._certificates.episode import return_ceilings
from bellcert._conclusion import conclude, record_check
from bellcert._errors import InputError
from bellcert._planning.demand import fill, local_terms
from bellcert._policy import Policy
from bellcert._result import Check, Need, Result, StopReason
from bellcert._run.stalling import endless, why_unbounded
from bellcert._setting import Setting
from bellcert._sources.recorded import Episodes, Recorded
from bellcert._space import Space
from bellcert._stopping import has_request, is_met
from bellcert._study import Study
from bellcert._tally import Tally
from bellcert._types import LOWER, UPPER, Label

_NEEDS_SHOWN = 10
# The part of δ that the states keep.
_BESIDE_EPISODES, _BESIDE_RESETS = 1 / 2, 3 / 4


class Observer:
    """Certifies whatever draws it is given, in any order, as often as it is asked.

    `share` is the part of δ that it may spend.
    """

    def __init__(self, setting: Setting, space: Space, share: float = 1.0) -> None:
        self.setting, self.samples, self.history = setting, 0, list[Check]()
        self._began = time.monotonic()
        problems = setting.problems(space)
        # Half is kept to bound all deterministic policies at once, and so whichever is chosen.
        self._bounds_policies = setting.question.task == "optimize" and space.closed
        self._whole = math.log(
            setting.question.delta * share / len(problems) / (1 + self._bounds_policies)
        )
        analyses = [
            Analysis(problem, Knowledge.initial(problem, self._budget(0)), cautious=True)
            for problem in problems
        ]
        self.study = Study(setting.question, setting.problems, analyses)

    def add(self, draws: Tally, resets: Tally | None = None) -> None:
        for analysis in self.study.asked:
            analysis.add(self.study.signed(draws), resets)
        self.samples += draws.total

    def check(self) -> None:
        study = self.study
        study.adopt(None)
        study.check()
        if self._bounds_policies and study.main.known.loss > 0:
            choices = np.maximum(np.diff(study.space.first_pair), 1)
            log_policies = (study.question.horizon or 1) * float(np.log(choices).sum())
            best = study.main.known
            problem = following(study.main.problem, best.chosen, contested=False)
            known = Knowledge.initial(problem, self._budget(log_policies))
            known.tally = best.tally.select(problem.covered[best.tally.pair])
            known.resets = best.resets
            study.adopt(Candidate(1, best.chosen, 0, known))
            study.check_candidate()

    def result(self, notes: tuple[str, ...] = ()) -> Result:
        study, question = self.study, self.study.question
        self.history.append(record_check(study, self.samples, time.monotonic() - self._began))
        standing = study.standing()
        met = is_met(question, standing)
        informative = self.samples > 0 and standing.error < math.inf
        certified = met or (informative and not has_request(question))
        causes = [] if met else [why_unbounded(study) or endless(study, 30, False)]
        if question.task == "optimize" and not (study.space.closed or study.space.is_chain):
            causes.append("policy_gap is loose because unseen states may exist; declare states=.")
        reason: StopReason = "certified" if met else "data exhausted"
        result = conclude(
            study, self.history, reason, [*notes, *filter(None, causes)], certified=certified
        )
        return result if met else replace(result, needs=self._needs(result))

    def _budget(self, log_count: float) -> Budget:
        whole = self._whole - log_count
        if not self.setting.from_resets:
            return Budget(whole)
        return Budget(whole + math.log(_BESIDE_RESETS), resets=whole + math.log(1 - _BESIDE_RESETS))

    def _needs(self, result: Result) -> tuple[Need, ...]:
        """The pairs most to blame for the width, with their part of the rows that would meet the
        request, or else about halve the error."""
        space, size = self.study.space, result.samples_needed or 3 * self.samples
        rows, blame = np.zeros((2, space.n_pairs))
        for analysis in self.study.asked:
            if (evidence := analysis.evidence) is not None:
                terms = local_terms(analysis, UPPER) + local_terms(analysis, LOWER)
                # No data can be had from a state that is entered only on termination.
                possible = analysis.problem.targeted[space.pair_state]
                terms = [term._replace(weight=possible * term.weight) for term in terms]
                blame += sum(term.blame(space) for term in terms)
                for _ in range(4):  # one round raises a pair's draws only a few times over
                    left = (size - rows.sum()) / len(self.study.asked)
                    rows += fill(evidence, terms, evidence.n + rows, max(0, left))
        states, actions = space.pair_labels
        worst = np.argsort(-blame * (rows >= 1), kind="stable")[:_NEEDS_SHOWN]
        return tuple(Need(states[z], actions[z], math.ceil(rows[z])) for z in worst if rows[z] >= 1)


def answer_from_record(record: Recorded, setting: Setting) -> Result:
    """Without a policy, evaluation is of the recorded behaviour."""
    question = setting.question
    if question.task == "optimize" and record.space.actions == [None]:
        raise InputError(
            "The log has no action column, so there is nothing to optimise. Use columns= to map "
            "action to its column, or call evaluate."
        )
    of_behaviour = question.task == "evaluate" and setting.policies[0] is None
    space, tally = _as_chain(record) if of_behaviour else (record.space, record.tally)
    episodes = None
    if of_behaviour and setting.from_resets:
        episodes = record.episodes(question.gamma, question.horizon)
    failure = record.markov_failure(by_action=not of_behaviour)
    notes = record.notes if failure is None else (failure, *record.notes)

    share = 1 if episodes is None else _BESIDE_EPISODES
    if record.start_doubted and setting.start is None:  # the draws may not enlarge their own share
        share = _BESIDE_EPISODES * _BESIDE_RESETS
    observer = Observer(_fitted(setting, record, of_behaviour), space, share)
    observer.add(tally, _resets(record))
    if failure is not None and episodes is not None:
        observer.study.main.known.budget = Budget()
        notes += ("These bounds use whole episodes alone, which need no Markov property.",)
    observer.check()
    if episodes is not None:
        _bound_by_episodes(observer.study.main, episodes, question.delta * (1 - _BESIDE_EPISODES))
    result = observer.result(notes)
    if episodes is not None:
        result = replace(
            result, certificates=tuple(dict.fromkeys((*result.certificates, "episode")))
        )
    if failure is None:
        return result
    decision = None if episodes is None else result.decision
    return replace(result, certified=False, stop_reason="data exhausted", decision=decision)


def _fitted(setting: Setting, record: Recorded, of_behaviour: bool) -> Setting:
    """`setting`, allowing for the record's end states and for any merging of its actions."""
    returns, policies = setting.returns, setting.policies
    if of_behaviour and not record.space.is_chain:
        returns = replace(returns, declared=replace(record.declared, deterministic_rewards=False))
    if not record.space.closed:  # the limit on undiscovered states covers these, whatever they do
        ends = set(compress(record.space.states, ~record.visited))
        policies = [_ignoring(policy, ends) for policy in policies]
    return replace(setting, returns=returns, policies=policies, visited=record.visited)


def _resets(record: Recorded) -> Tally | None:
    if record.first_states is None:
        return None
    states = np.arange(record.space.n_states)
    return Tally.of_cells(0 * states, states, record.first_states, np.zeros(len(states)))


def _ignoring(policy: Policy, states: set[Label]) -> Policy:
    """`policy`, without its entries for `states`."""
    if callable(policy):
        return lambda state: {} if state in states else policy(state)
    if isinstance(policy, Mapping) and states & policy.keys():
        return {state: entry for state, entry in policy.items() if state not in states}
    return policy


def _as_chain(record: Recorded) -> tuple[Space, Tally]:
    """The same draws, with each state's actions merged into one."""
    space, tally = record.space, record.tally
    acting = np.unique(space.pair_state)
    chain = Space(space.states, [None], acting, np.zeros_like(acting), space.closed)
    merged = np.searchsorted(acting, space.pair_state[tally.pair])
    return chain, tally.renumbered(merged, tally.successor)


def _bound_by_episodes(analysis: Analysis, episodes: Episodes, delta: float) -> None:
    """The lemma on the returns as one pair, which needs no trust in the order of the episodes."""
    returns, start = analysis.problem.returns, analysis.known.start
    scores, counts = return_ceilings(returns, episodes), np.ones(len(episodes.total))
    for side in (UPPER, LOWER):
        top = returns.limits()[side]
        ceiling = mean_ceiling(scores[side], counts, top, math.log(2 / delta), returns.scale)
        start[side] = min(start[side], ceiling)
    analysis.require_consistent()
