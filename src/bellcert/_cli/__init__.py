"""The command line. Modules that load NumPy are imported only once a command runs."""

import atexit
import gc
import sys
from collections.abc import Sequence

from cyclopts import CycloptsError

from bellcert._cli.commands import app
from bellcert._cli.user_code import users_line
from bellcert._errors import InputError

BAD_INPUT = 2


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Returns 0 if it is done, 1 if the request was not met, 2 on bad input."""
    atexit.register(gc.freeze)  # collecting numba's objects would add a fifth to a short command
    try:
        return int(app(arguments, exit_on_error=False, print_error=False) or 0)
    except (CycloptsError, InputError, OSError) as error:
        message = str(error)
    except Exception as error:
        line = users_line(error)
        if line is None and not hasattr(error, "result"):
            raise  # a fault in Bellcert, whose report needs the traceback
        message = f"{line or 'The simulator failed'}: {type(error).__name__}: {error}"
    print(f"bellcert: {message}", file=sys.stderr)
    return BAD_INPUT
