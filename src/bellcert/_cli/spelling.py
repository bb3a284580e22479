"""The library's messages name keywords; on the command line they must name options."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from bellcert._cli.options import flag
from bellcert._errors import InputError

_VALUE = r"""True|False|\([^()]*\)|\[[^][]*\]|\{[^{}]*\}"""
_KEYWORD = re.compile(rf"""(?<![\w'"/.(-])(?P<name>\w+)(?:(?P<sign>=)(?P<value>{_VALUE})?)?""")


@contextmanager
def spelled_as_options(names: Collection[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(respell(str(error), names)) from None


def respell(message: str, names: Collection[str]) -> str:
    """`message` with `--reward-range 0 1` for `reward_range=(0, 1)`, and so on for all `names`."""

    def as_option(match: re.Match[str]) -> str:
        name, value, after = match["name"], match["value"], message[match.end() :]
        # Without a sign or an underscore, "start" and "states" are just words.
        if name not in names or not (match["sign"] or "_" in name) or re.match(r"\.\w", after):
            return match[0]
        if value is None:
            return flag(name) + (" " if match["sign"] and re.match(r"""[\w'"-]""", after) else "")
        if value in ("True", "False"):
            return flag(name if value == "True" else f"no_{name}")
        return f"{flag(name)} {_as_words(value)}"

    return _KEYWORD.sub(as_option, message)


def _as_words(value: str) -> str:
    """The items of a tuple, list or dict display, as a shell would be given them."""
    return value[1:-1].replace(": None", "=").replace(": ", "=").replace(", ", " ")
