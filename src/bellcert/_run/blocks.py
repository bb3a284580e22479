"""Cuts a batch into ordered blocks, whose sizes and seeds depend on neither workers nor clock."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bellcert._jobs import Draws, Harvest, Job, Play
from bellcert._policy import Policy
from bellcert._problem import Problem, Returns
from bellcert._run.episodes import Player
from bellcert._run.position import Position
from bellcert._sources.probes import require_rng_used, stream_position
from bellcert._sources.source import Generative, Novel, Source
from bellcert._space import Space
from bellcert._types import Floats, Ints

_VECTOR_BLOCK = 2**16


class Block(NamedTuple):
    """Part of job number `job`: `steps` steps from position `begin`, and at most `limit`."""

    number: int
    job: int
    begin: int
    steps: int
    limit: int


def cut_into_blocks(source: Source, jobs: Sequence[Job]) -> list[Block]:
    blocks: list[Block] = []
    for index, job in enumerate(jobs):
        count = _block_count(source, job)
        marks = [job.steps * part // count for part in range(count + 1)]
        for begin, end in pairwise(marks):
            limit = job.limit // count if isinstance(job, Play) else end - begin
            blocks.append(Block(len(blocks), index, begin, min(end - begin, limit), limit))
    return blocks


def within(blocks: Sequence[Block], allowance: int) -> Sequence[Block]:
    """The blocks that `allowance` pays for: all of them, unless a resumed run has less."""
    if not blocks or sum(block.limit for block in blocks) <= allowance:
        return blocks
    totals = np.cumsum([block.steps for block in blocks])
    count = int(totals.searchsorted(allowance, "right"))
    spare = (allowance - int(totals[count - 1])) // max(count, 1)
    return [block._replace(limit=min(block.limit, block.steps + spare)) for block in blocks[:count]]


def _block_count(source: Source, job: Job) -> int:
    """A power of two, so that the blocks share out evenly among 2, 4, 8, … workers."""
    if source.trusted and isinstance(job, Draws):
        return 1
    # Scoring episodes costs more for each block than tallying draws does, so theirs are larger.
    size = min((3 if isinstance(job, Draws) else 9) * math.sqrt(job.steps), _VECTOR_BLOCK)
    if source.vectorized:
        size = _VECTOR_BLOCK if isinstance(job, Draws) else max(4 * _VECTOR_BLOCK, 64 * job.typical)
    most: float = job.steps
    if isinstance(job, Play):
        size = max(size, 4 * job.typical)
        most = (job.limit - job.steps) / job.length  # each block must have room to finish
    return int(2 ** int(math.log2(max(1, min(job.steps / size, most)))))


@dataclass(eq=False)
class Drawer:
    """Draws the blocks of batch number `batch`. It is all that a worker needs."""

    source: Source
    space: Space
    returns: Returns
    policies: Sequence[Policy]
    start: Floats | None
    entropy: int
    batch: int
    jobs: Sequence[Job]
    _players: dict[int, Player] = field(default_factory=dict)
    _ends: dict[int, Ints] = field(default_factory=dict)

    @staticmethod
    def of(
        source: Source, problem: Problem, policies: Sequence[Policy], position: Position
    ) -> "Drawer":
        # The bets are large, and play no part in drawing.
        jobs = [replace(job, stakes=()) if isinstance(job, Draws) else job for job in position.jobs]
        seed = (position.entropy, position.batch)
        return Drawer(source, problem.space, problem.returns, policies, problem.start, *seed, jobs)

    def draw(self, block: Block) -> Harvest:
        job, rng = self.jobs[block.job], self._generator(block, 0)
        before = stream_position(rng)
        if isinstance(job, Draws):
            harvest = self._draw_pairs(job, block, rng)
        else:
            dice = self._generator(block, 1)
            harvest = self._player(job, block).play(block.steps, block.limit, rng, dice)
        if isinstance(self.source, Generative) and stream_position(rng) == before:
            require_rng_used(self.source, harvest.tally)
        return harvest

    def _generator(self, block: Block, use: int) -> np.random.Generator:
        key = (self.batch, block.number, use)
        return np.random.default_rng(np.random.SeedSequence(self.entropy, spawn_key=key))

    def _player(self, job: Play, block: Block) -> Player:
        if block.job not in self._players:
            policy = self.policies[job.analysis] if self.policies else None
            player = Player(self.source, self.space, self.returns, self.start, policy, job)
            self._players[block.job] = player
        return self._players[block.job]

    def _draw_pairs(self, job: Draws, block: Block, rng: np.random.Generator) -> Harvest:
        assert isinstance(self.source, Generative)
        if block.job not in self._ends:
            self._ends[block.job] = np.cumsum(job.counts)
        ends, end = self._ends[block.job], block.begin + block.steps
        first, last = ends.searchsorted(block.begin, "right"), ends.searchsorted(end)
        counts = job.counts[first : last + 1].copy()
        counts[0] = ends[first] - block.begin
        counts[-1] -= ends[last] - end
        novel: Novel = {}
        tally = self.source.draw(self.space, job.pairs[first : last + 1], counts, rng, novel)
        return Harvest(block.steps, tally, list(novel))
