"""The tally against a plain grouping of the rows."""

from dataclasses import astuple

import numpy as np
import pytest

from bellcert._tally import Tally


def test_merged_blocks_have_the_moments_of_their_rows_however_they_are_grouped():
    rng = np.random.default_rng(0)
    pair, after = rng.integers(4, size=900) * 10**7, rng.integers(-1, 3, size=900)
    reward = 1e8 + rng.random(900)  # an offset that would ruin a plain sum of squares
    blocks = [Tally.of_rows(pair[i::3], after[i::3], reward[i::3]) for i in range(3)]
    tally = Tally.merge(blocks)
    assert tally.total == 900
    for cell in range(len(tally)):
        own = reward[(pair == tally.pair[cell]) & (after == tally.successor[cell])]
        assert (tally.count[cell], tally.low[cell], tally.high[cell]) == (
            len(own),
            min(own),
            max(own),
        )
        assert tally.mean[cell] == pytest.approx(own.mean(), abs=1e-6)
        assert tally.squares[cell] == pytest.approx(len(own) * own.var(), rel=1e-5)
    regrouped = Tally.merge([Tally.merge(blocks[:2]), blocks[2]])
    assert all(map(np.array_equal, astuple(tally), astuple(regrouped)))
