"""Decides which column of a table plays which part."""

import re
from collections.abc import Mapping

from bellcert._errors import InputError
from bellcert._logs.files import Sheet, plain_name
from bellcert._space import preview

# Each part, with names or words in names that often stand for it. Passing over such a column would
# change the answer, and using it would be a guess, so the user is asked.
_PARTS = {
    "state": "",
    "action": "action actions act a actionid decision",
    "reward": "",
    "next_state": "next nextstates nextobs nextobservation newstate statenext tostate to",
    "terminated": "done dones terminal terminals isterminal terminate terminated termination "
    "terminations",
    "truncated": "timeout timeouts truncated truncation truncations censored",
    "episode": "episode episodes episodeid ep id user userid session sessionid trajectory run",
    "time": "t ts step time timestep timestamp date datetime day week month quarter year period "
    "created updated",
    "count": "count counts n freq frequency",
}
_ORDERING = ("episode", "time", "truncated")
_LONG_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")


def column_names(columns: Mapping[str, str | None] | None) -> dict[str, str]:
    """The name under which to look for each part."""
    if not isinstance(columns, Mapping | None):
        raise InputError(f"columns= must map our names to yours, not {columns!r}.")
    if unknown := [part for part in columns or () if part not in _PARTS]:
        raise InputError(
            f"columns= maps our names to yours, as in episode to user, but {unknown[0]!r} is not "
            f"one of ours: {', '.join(_PARTS)}."
        )
    if any(isinstance(name, list | tuple) for name in (columns or {}).values()):
        raise InputError(
            "columns= gives each part one column. Join several into one first, as with "
            "polars.concat_str."
        )
    given = {part: None if name is None else str(name) for part, name in (columns or {}).items()}
    taken = {plain_name(name) for name in given.values() if name}
    default = {part: part for part in _PARTS if plain_name(part) not in taken}
    return {part: name for part, name in (default | given).items() if name}


def find_columns(sheet: Sheet, columns: Mapping[str, str | None] | None) -> dict[str, int]:
    """The position in the header of each part that is used."""
    found = {}
    for part, name in column_names(columns).items():
        position = _position(sheet, name)
        if position is not None:
            found[part] = position
        elif part in (columns or ()):
            raise InputError(
                f"{sheet.name} has no column {name!r}, which columns= gives for {part}. "
                f"Its columns are {preview(sheet.header, 20)}."
            )
    if "state" not in found:
        raise InputError(
            f"{sheet.name} has no column 'state'; its columns are {preview(sheet.header, 20)}. "
            "Use columns= to map state to one of them."
        )
    if len(set(found.values())) < len(found):
        raise InputError("columns= gives one column two parts; give each part its own.")
    if "count" in found and "next_state" not in found:
        raise InputError(
            f"{sheet.name} has a count but no next_state. Use columns= to map next_state to its "
            "column, or count to None if the rows are a sequence."
        )
    _refuse_near_misses(sheet, found, columns or {})
    if "next_state" in found and ("count" in found or "episode" not in found):
        return {part: position for part, position in found.items() if part not in _ORDERING}
    return found


def _position(sheet: Sheet, name: str) -> int | None:
    close = [i for i, cell in enumerate(sheet.header) if plain_name(cell) == plain_name(name)]
    matches = [i for i in close if sheet.header[i] == name] or close
    if len(matches) > 1:
        raise InputError(f"{sheet.name} has {len(matches)} columns named {name!r}; rename one.")
    return matches[0] if matches else None


def _refuse_near_misses(
    sheet: Sheet, found: Mapping[str, int], columns: Mapping[str, str | None]
) -> None:
    settled = {*found, *columns, *(_ORDERING if "next_state" in found else ())}
    for position, name in enumerate(sheet.header):
        words = {plain_name(name), *(word.lower() for word in _LONG_WORD.findall(name))}
        for part, others in _PARTS.items():
            unused = part not in settled and position not in found.values()
            if unused and words.intersection(others.split()):
                raise InputError(
                    f"{sheet.name} has no column {part!r}, but it has {name!r}. Use columns= to "
                    f"map {part} to {name!r} if that is what it means, or else to None."
                )
