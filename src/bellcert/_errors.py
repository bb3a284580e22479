"""The errors that Bellcert raises, and the stated limits beyond which it refuses."""

MAX_STATES = 20_000_000
MAX_PAIRS = 50_000_000
MAX_HORIZON = 20_000  # each check takes one pass for each step
MAX_STAGE_PAIRS = 20_000_000  # horizon × pairs
MAX_CELLS = 200_000_000
MAX_SAMPLES = 10**15  # counts stay exact as floats


class InputError(ValueError):
    """An argument or a file that cannot be used. The message names the cause and the remedy."""


class AssumptionError(InputError):
    """The draws contradict what was declared, so no bound from them can be trusted."""


def require_within(count: int, limit: int, what: str, remedy: str) -> None:
    """Refuse a problem that is past one of the stated limits."""
    if count > limit:
        raise InputError(f"{count:,} {what} is past the limit of {limit:,}; {remedy}.")
