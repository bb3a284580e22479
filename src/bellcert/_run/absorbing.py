"""Takes a batch into the study, once its draws have passed every check."""

from itertools import product, zip_longest

import numpy as np

from bellcert._jobs import combine, renumber
from bellcert._policy import probe_states, require_repeatable
from bellcert._run.position import Position
from bellcert._setting import Setting
from bellcert._sources.source import Generative, Novel, Source
from bellcert._space import Space
from bellcert._study import Study
from bellcert._tally import Tally


def absorb(source: Source, setting: Setting, study: Study, position: Position) -> None:
    """Take in the finished prefix of the batch, and move on to the next batch's seeds.

    Whatever can refuse the draws runs first, so an error leaves the study as it was.
    """
    space, support = study.space, setting.support
    harvests = [combine(space, parts) for parts in position.harvests]
    wider = space.extended(list(dict.fromkeys(x for part in harvests for x in part.novel)))
    harvests = [renumber(harvest, space, wider) for harvest in harvests]
    tallies = [harvest.tally for harvest in harvests]  # merging them would copy the largest
    if isinstance(source, Generative) and not space.closed:
        wider = _list_support(source, setting, wider, Tally.merge(tallies))
    _require_as_declared(source, setting, study, wider, tallies)
    widens = wider is not space or setting.support is not support
    problems = setting.problems(wider) if widens else [each.problem for each in study.asked]
    for draws, (problem, policy) in product(tallies, zip_longest(problems, setting.policies)):
        problem.require_live(draws.successor[problem.covered[draws.pair]])
        if problem.policy is not None:
            asked_again = probe_states(wider.pair_state[draws.pair], draws.count)
            require_repeatable(policy, wider, problem.policy[0], asked_again)

    if widens:
        study.widen(wider)
    for job, harvest in zip(position.jobs, harvests, strict=True):
        if harvest.steps:
            study.absorb(job, harvest)
        position.samples += harvest.steps
        position.unchecked += harvest.steps
    position.batch += 1
    position.begin([])


def _list_support(source: Generative, setting: Setting, space: Space, draws: Tally) -> Space:
    """List the outcomes of the pairs drawn for the first time. They may name new states."""
    if setting.support is None:
        return space
    novel: Novel = {}
    listed = source.support(space, np.setdiff1d(draws.pair, setting.support.pair), novel)
    if listed:
        setting.support = Tally.merge([setting.support, listed])
    return space.extended(list(novel))


def _require_as_declared(
    source: Source, setting: Setting, study: Study, space: Space, tallies: list[Tally]
) -> None:
    for draws in tallies:
        source.declared.check(space, draws, setting.support)
    if source.declared.deterministic_rewards:
        earlier = [study.signed(analysis.known.tally) for analysis in study.asked]
        source.declared.check(space, Tally.merge([*earlier, *tallies]))
