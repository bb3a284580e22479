"""Begins a run: splits δ, probes the source, and picks up a checkpoint if there is one."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np

from bellcert._analysis import Analysis, Knowledge
from bellcert._arguments import entropy_of
from bellcert._errors import InputError
from bellcert._labels import label_to_json
from bellcert._planning.freezing import Nursery
from bellcert._planning.split import split_delta
from bellcert._policy import entry_at, is_staged
from bellcert._problem import Problem
from bellcert._run.checkpoint import Checkpoint, Saved, digest
from bellcert._run.position import Position
from bellcert._setting import Setting
from bellcert._sources.model import ModelSimulator
from bellcert._sources.probes import Probe, probe_episodes, probe_pairs
from bellcert._sources.sinks import EndingInSinks, find_sinks
from bellcert._sources.source import Episodic, Generative, Novel, Source
from bellcert._space import Space
from bellcert._study import Study
from bellcert._types import Seed

_PROBE_DRAWS = 48
_PROBE_STEPS = 16
_FULL_PROBE_BUDGET = 1000
_POLICY_CALLS = 64


class Standpoint(NamedTuple):
    """What the loop works on."""

    study: Study
    position: Position
    nursery: Nursery


class Opening:
    """How a run begins. `parallel` says that other workers will draw the blocks.

    The blocks are drawn from `drawn_source`, which ends the process in any declared sink.
    """

    def __init__(
        self,
        source: Source,
        setting: Setting,
        rng: Seed,
        checkpoint: Checkpoint | None,
        *,
        parallel: bool,
        max_samples: int | None,
    ) -> None:
        self.source, self.setting, self.checkpoint = source, setting, checkpoint
        # Then a block must give the same draws whenever and wherever it is run.
        self._repeatable = parallel or checkpoint is not None
        self._probe_share = min(1.0, (max_samples or _FULL_PROBE_BUDGET) / _FULL_PROBE_BUDGET)
        self.drawn_source = source
        self._problems = setting.problems(self._first_space())
        self._entropy, self._saved = entropy_of(rng), None
        self._identity: dict[str, str] = {}
        if checkpoint is None:
            return
        if self._probe_share < 1:  # a smaller probe could not be compared on resuming
            raise InputError(f"A checkpoint needs max_samples of at least {_FULL_PROBE_BUDGET}.")
        self._saved = checkpoint.load()
        if self._saved is not None and rng is None:
            self._entropy = self._saved.position.entropy
        self._identity = self._describe()
        if self._saved is not None:
            checkpoint.require_same(self._saved.identity, self._identity)

    def fresh(self) -> Standpoint:
        """The run before any draw."""
        budget, nursery = split_delta(self.setting.question, self._problems[0], self.source)
        knowledge = [Knowledge.initial(problem, budget) for problem in self._problems]
        return Standpoint(self._study(self._problems, knowledge), Position(self._entropy), nursery)

    def probe(self) -> int:
        """Look for faults in the source, and return the steps that this took."""
        source, problem = self.source, self._problems[0]
        probe = Probe(0, [])
        if isinstance(source, Episodic):
            steps = int(self._probe_share * _PROBE_STEPS)
            probe = probe_episodes(source, self._entropy, steps, self._act, strict=self._repeatable)
        elif isinstance(source, Generative) and not source.trusted:
            pairs, draws = np.flatnonzero(problem.covered), int(self._probe_share * _PROBE_DRAWS)
            probe = probe_pairs(source, problem.space, pairs, self._entropy, draws)
        self._identity["what the simulator draws"] = digest(probe.seen)
        return probe.steps

    def resumed(self) -> Standpoint | None:
        """The run in the checkpoint, if there is one. Call `probe` first."""
        saved, space = self._saved, self._problems[0].space
        if self.checkpoint is None or saved is None:
            return None
        self.checkpoint.require_same(saved.identity, self._identity)
        self.setting.support = saved.support
        problems = self.setting.problems(space.extended(saved.discovered[space.n_states :]))
        self.checkpoint.require_same(saved.identity, _describe_tables(problems))
        study = self._study(problems, saved.knowledge)
        study.adopt(saved.candidate)
        return Standpoint(study, saved.position, saved.nursery)

    def snapshot(self, study: Study, position: Position, nursery: Nursery) -> Saved:
        return Saved(
            self._identity | _describe_tables([analysis.problem for analysis in study.asked]),
            position,
            [] if study.space.closed else list(study.space.states),
            self.setting.support,
            [analysis.known for analysis in study.asked],
            study.candidate,
            nursery,
        )

    def _first_space(self) -> Space:
        """The states known before any draw, with their declared outcomes put in the setting."""
        source, space = self.source, self.source.space
        if self.setting.by_episodes:
            return Space.of(None, space.actions)
        space = space.including(self.setting.start)
        novel: Novel = {}
        if isinstance(source, Generative):
            support = source.support(space, np.arange(space.n_pairs), novel)
            if support is not None and source.declared.terminates:
                sinks = find_sinks(space, support) if space.closed else None
                if sinks is None or sinks.any():
                    self.drawn_source = ending = EndingInSinks(source, sinks)
                    support = ending.ended(support, space, novel)
            self.setting.support = support
        return space.extended(list(novel))

    def _study(self, problems: Sequence[Problem], knowledge: Sequence[Knowledge]) -> Study:
        pools = isinstance(self.source, Generative)
        analyses = [Analysis(*own, pools=pools) for own in zip(problems, knowledge, strict=True)]
        return Study(self.setting.question, self.setting.problems, analyses)

    def _act(self, time: int, observation: Any) -> Any:
        """An action for the probe of an environment: the likeliest one of each policy in turn."""
        policies, actions = self.setting.policies, self.source.space.actions
        if not policies:
            return actions[time % len(actions)]
        policy, horizon = policies[time % len(policies)], self.setting.returns.horizon
        if not callable(policy):
            shares = entry_at(
                policy, observation, time % (horizon or 1), is_staged(policy, horizon)
            )
            return max(shares, key=shares.__getitem__, default=actions[0])
        entry = policy(observation)
        answers = (repr(policy(observation)) for _ in range(_POLICY_CALLS))
        if self._repeatable and any(answer != repr(entry) for answer in answers):
            raise InputError(
                "The policy draws its action at random, and workers or a resumed run would repeat "
                "those draws. Return {action: probability} instead of drawing."
            )
        return max(entry, key=entry.__getitem__) if isinstance(entry, Mapping) else entry

    def _describe(self) -> dict[str, str]:
        """A digest of each thing that must not change on resuming, and is known before a draw."""
        source, setting, space = self.source, self.setting, self._problems[0].space
        support, start = setting.support, setting.start or {}
        labels = [label_to_json(label) for label in (*space.states, *space.actions)]
        declared = [astuple(source.declared), setting.returns.return_range]
        outcomes = [] if support is None else [support.key, support.low, support.high]
        asked = ("task", "gamma", "horizon", "delta", "minimize", "target")
        identity = {name: digest(getattr(setting.question, name)) for name in asked} | {
            "rng": digest(self._entropy),
            "the states or actions": digest(labels, space.pair_state, space.pair_action),
            "start": digest([(label_to_json(state), p) for state, p in start.items()]),
            "the declarations": digest(*declared, *outcomes),
        }
        if isinstance(source, ModelSimulator):
            model = source.table
            identity["the model"] = digest(
                model.pair, model.successor, model.probability, model.reward
            )
        if setting.by_episodes:  # functions show only in the probe
            mappings = [policy for policy in setting.policies if not callable(policy)]
            identity["the policy's entries"] = digest(
                [dict(each) if isinstance(each, Mapping) else each for each in mappings]
            )
        return identity


def _describe_tables(problems: Sequence[Problem]) -> dict[str, str]:
    return {"the policy": digest(*(problem.policy for problem in problems))}
