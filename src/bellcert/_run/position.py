"""Where a run is in its sequence of batches."""

from dataclasses import dataclass, field

from bellcert._jobs import Harvest, Job
from bellcert._result import Check


@dataclass(eq=False)
class Position:
    """With the study's knowledge, this is all that a run needs to go on.

    Attributes
    ----------
    entropy, batch
        With a block's number, these make its seed.
    samples, unchecked
        The steps of all absorbed batches, and those of them since the last check.
    jobs, harvests
        The batch under way: its plan, and for each job the draws of its finished blocks.
    """

    entropy: int
    batch: int = 0
    samples: int = 0
    unchecked: int = 0
    history: list[Check] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    harvests: list[list[Harvest]] = field(default_factory=list)

    @property
    def blocks_done(self) -> int:
        return sum(part.blocks for parts in self.harvests for part in parts)

    def begin(self, jobs: list[Job]) -> None:
        self.jobs, self.harvests = jobs, [[] for _ in jobs]
