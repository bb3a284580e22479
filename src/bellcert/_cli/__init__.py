"""The command line. Modules that load NumPy are imported only once a command runs."""

import sys
from collections.abc import Sequence

from cyclopts import CycloptsError

from bellcert._cli.commands import app
from bellcert._cli.user_code import describe_failure, raised_in_user_code
from bellcert._errors import InputError

BAD_INPUT = 2


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Returns 0 if it is done, 1 if the request was not met, 2 on bad input."""
    try:
        return int(app(arguments, exit_on_error=False, print_error=False) or 0)
    except (CycloptsError, InputError, OSError) as error:
        message = str(error)
    except Exception as error:
        if not (hasattr(error, "result") or raised_in_user_code(error)):
            raise
        message = describe_failure(error)
    print(f"bellcert: {message}", file=sys.stderr)
    return BAD_INPUT
