"""Rewrites the checkpoint that tests the format.

cd tests && python -m data.save_checkpoint
"""

from pathlib import Path

from data.simulators import Counted, ladder

import bellcert as bc

PATH = Path(__file__).with_name("format1.ckpt")
QUESTION = {"gamma": 0.8, "epsilon": 0.03}

if __name__ == "__main__":
    # Interrupted late and in mid-batch, so that the file holds a candidate, bets and draws.
    samples = bc.optimize(ladder(states=None), **QUESTION, rng=0).samples
    step = Counted(fail_at=int(0.8 * samples), error=KeyboardInterrupt())
    PATH.unlink(missing_ok=True)
    print(bc.optimize(ladder(step, states=None), **QUESTION, rng=0, checkpoint=PATH))
