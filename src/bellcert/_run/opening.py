"""Begins a run: splits δ, probes the source, and picks up a checkpoint if there is one."""

from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

import numpy as np

from bellcert._analysis import Analysis, Knowledge
from bellcert._errors import InputError
from bellcert._labels import label_to_json
from bellcert._planning.split import split_delta
from bellcert._policy import entry_at, is_staged, refuse_idle
from bellcert._problem import Problem
from bellcert._run.checkpoint import Checkpoint, Position, Saved, digest
from bellcert._setting import Setting
from bellcert._sources.diagnose import Probe, probe_episodes, probe_pairs
from bellcert._sources.model import ModelSimulator
from bellcert._sources.source import Episodic, Generative, Source
from bellcert._space import Space
from bellcert._study import Study
from bellcert._types import Seed

_PROBE_DRAWS = 48
_PROBE_STEPS = 16


class Opening:
    """A study and its position, fresh or resumed.

    `repeatable` says that blocks must give the same draws whenever and wherever they are run.
    """

    def __init__(
        self,
        source: Source,
        setting: Setting,
        rng: Seed,
        checkpoint: Checkpoint | None,
        *,
        repeatable: bool,
        allowance: int,
    ) -> None:
        self.source, self.setting = source, setting
        saved = None if checkpoint is None else checkpoint.load()
        entropy = int.from_bytes(np.random.default_rng(rng).bytes(16))
        if saved is not None and rng is None:
            entropy = saved.position.entropy
        self._origin = space = self._first_space()
        if checkpoint is not None:
            self._labels = [label_to_json(x) for x in (*space.states, *space.actions)]
        if isinstance(source, Generative):
            space = self._list_support(source, space)
        problems = setting.problems(space)
        self._support = setting.support
        self._probe = self._run_probe(
            problems, entropy, repeatable, allowance if checkpoint is None else 10**9
        )
        self.position = Position(entropy, samples=self._probe.steps)
        budget, self.nursery = split_delta(setting.question, problems[0], source)
        knowledge = [Knowledge.initial(problem, budget) for problem in problems]
        if checkpoint is not None and saved is not None:
            checkpoint.require_same(saved.identity, self._identity())
            setting.support, self.position = saved.support, saved.position
            problems = setting.problems(space.extended(saved.discovered[space.n_states :]))
            checkpoint.require_same(saved.identity, _policy_identity(problems))
            knowledge, self.nursery = saved.knowledge, saved.nursery
        pools = isinstance(source, Generative)
        analyses = [
            Analysis(*parts, pools=pools) for parts in zip(problems, knowledge, strict=True)
        ]
        self.study = Study(setting.question, setting.problems, analyses)
        if saved is not None:
            self.study.adopt(saved.candidate)

    def snapshot(self) -> Saved:
        study, space = self.study, self.study.space
        analyses = study.asked
        return Saved(
            self._identity() | _policy_identity([analysis.problem for analysis in analyses]),
            self.position,
            [] if space.closed else list(space.states),
            self.setting.support,
            [analysis.known for analysis in analyses],
            study.candidate,
            self.nursery,
        )

    def _first_space(self) -> Space:
        space, start = self.source.space, self.setting.start
        if self.setting.by_episodes:
            return Space.of(None, space.actions)
        return space if space.closed else space.extended(list(start or ()))

    def _list_support(self, source: Generative, space: Space) -> Space:
        novel: dict[Any, int] = {}
        self.setting.support = source.support(space, np.arange(space.n_pairs), novel)
        return space.extended(list(novel))

    def _run_probe(
        self, problems: list[Problem], entropy: int, repeatable: bool, allowance: int
    ) -> Probe:
        source = self.source
        if isinstance(source, Episodic):
            steps = min(_PROBE_STEPS, allowance // 20)
            return probe_episodes(
                source, entropy, steps, lambda t, x: self._act(t, x, repeatable), strict=repeatable
            )
        assert isinstance(source, Generative)
        draws = min(_PROBE_DRAWS, allowance // 20)
        if source.trusted or draws == 0:
            return Probe(0, [])
        pairs = np.flatnonzero(problems[0].covered)
        return probe_pairs(source, problems[0].space, pairs, entropy, draws)

    def _act(self, time: int, observation: Any, repeatable: bool) -> Any:
        """An action for the probe of an environment: the likeliest one of each policy in turn."""
        policies, horizon = self.setting.policies, self.setting.returns.horizon
        if not policies:
            return self.source.space.actions[time % len(self.source.space.actions)]
        policy = policies[time % len(policies)]
        if not callable(policy):
            entry = entry_at(policy, observation, time % (horizon or 1), is_staged(policy, horizon))
            return (
                max(entry, key=entry.__getitem__)
                if entry
                else refuse_idle(self._origin, observation)
            )
        entry = policy(observation)
        if repeatable and any(repr(policy(observation)) != repr(entry) for _ in range(64)):
            raise InputError(
                "The policy draws its action at random, and workers or a resumed run would repeat "
                "those draws. Return {action: probability} instead of drawing."
            )
        return max(entry, key=entry.__getitem__) if isinstance(entry, Mapping) else entry

    def _identity(self) -> dict[str, str]:
        source, setting, question = self.source, self.setting, self.setting.question
        draws: tuple[Any, ...] = (self._probe.seen,)
        if isinstance(source, ModelSimulator):
            table = source.table
            draws = (table.pair, table.successor, table.probability, table.reward)
        asked = ("task", "gamma", "horizon", "delta", "minimize", "target")
        listed = (
            []
            if self._support is None
            else [self._support.key, self._support.low, self._support.high]
        )
        policies = [
            policy for policy in setting.policies if setting.by_episodes and not callable(policy)
        ]
        return {name: digest(getattr(question, name)) for name in asked} | {
            "rng": digest(self.position.entropy),
            "the states or actions": digest(self._labels, self._origin.pair_action),
            "start": digest([(label_to_json(s), p) for s, p in (setting.start or {}).items()]),
            "the declarations": digest(
                astuple(source.declared), setting.returns.return_range, *listed
            ),
            "what the simulator draws": digest(*draws, *policies),
        }


def _policy_identity(problems: list[Problem]) -> dict[str, str]:
    return {"the policy": digest(*(problem.policy for problem in problems))}
