"""What the user declares about a source, and the check of every draw against it."""

import math
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from bellcert._arguments import number_range
from bellcert._errors import AssumptionError, InputError
from bellcert._space import Space
from bellcert._tally import Tally
from bellcert._types import END, Bools, Range


@dataclass(frozen=True)
class Declared:
    """Facts that the bounds rely on. Draws can refute them but never confirm them."""

    reward_range: Range
    terminates: bool = True
    deterministic_rewards: bool = False

    @staticmethod
    def of(
        reward_range: Any, terminates: bool = True, deterministic_rewards: bool = False
    ) -> "Declared":
        if reward_range is None:
            raise InputError(
                "reward_range is needed: give (lowest, highest) reward that one step can pay. "
                "Without it, a reward too rare to have been seen could be of any size."
            )
        limits = number_range(reward_range, "reward_range")
        return Declared(limits, bool(terminates), bool(deterministic_rewards))

    def check_reward(self, reward: float, where: str) -> None:
        """As `check`, for one reward that is not in a tally."""
        low, high = self.reward_range
        if not low <= reward <= high:
            remedy = "Widen the range" if math.isfinite(reward) else "Make every reward finite"
            raise AssumptionError(
                f"A draw at {where} gave reward {reward!r}, outside "
                f"reward_range=({low!r}, {high!r}). {remedy}."
            )

    def check(self, space: Space, tally: Tally, support: Tally | None = None) -> None:
        """Raise an error that names the first cell of `tally` which breaks a declaration."""
        low, high = self.reward_range

        def refuse(broken: Bools, complaint: str) -> None:
            if broken.any():
                _refuse_cell(space, tally, int(broken.argmax()), complaint)

        refuse(~np.isfinite(tally.mean), "which has no mean. Make every reward finite")
        refuse(
            (tally.low < low) | (tally.high > high),
            f"outside reward_range=({low!r}, {high!r}). Widen the range",
        )
        if not self.terminates:
            refuse(tally.successor == END, "although terminates=False. Drop that declaration")
        if self.deterministic_rewards:
            first = tally.low[np.searchsorted(tally.pair, tally.pair)]
            refuse(
                (tally.low != first) | (tally.high != first),
                "but not every time, although deterministic_rewards=True. Drop that declaration",
            )
        if support is not None and len(tally):
            cell = np.minimum(np.searchsorted(support.key, tally.key), len(support) - 1)
            refuse(
                (support.key[cell] != tally.key)
                | (tally.low < support.low[cell])
                | (tally.high > support.high[cell]),
                "which the declared support does not list. Add that outcome to it",
            )


def _refuse_cell(space: Space, tally: Tally, cell: int, complaint: str) -> NoReturn:
    low, high = float(tally.low[cell]), float(tally.high[cell])
    paid = f"reward {low!r}" if low == high else f"rewards from {low!r} to {high!r}"
    if not np.isfinite(tally.mean[cell]):
        paid = "a reward of NaN or infinity"
    outcome = space.describe_outcome(tally.successor[cell])
    raise AssumptionError(
        f"A draw at {space.describe(tally.pair[cell])} gave {outcome} and {paid}, {complaint}."
    )
