"""Stores a run in one .npz file: a JSON tree whose arrays are the other members. No pickle."""

import hashlib
import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, get_args, get_type_hints

import numpy as np

from bellcert._analysis import Knowledge
from bellcert._candidate import Candidate
from bellcert._errors import InputError
from bellcert._labels import label_to_json
from bellcert._planning.freezing import Nursery
from bellcert._run.position import Position
from bellcert._tally import Tally
from bellcert._types import Label

FORMAT = 1


@dataclass(eq=False)
class Saved:
    """A whole run. `identity` has a digest of each thing that must not change on resuming."""

    identity: dict[str, str]
    position: Position
    discovered: Sequence[Label]
    support: Tally | None
    knowledge: list[Knowledge]
    candidate: Candidate | None
    nursery: Nursery


def _field_names(kind: Any) -> Sequence[str]:
    """The fields of a dataclass or a named tuple; none for any other type."""
    if is_dataclass(kind):
        return [field.name for field in fields(kind)]
    return getattr(kind, "_fields", ())


def _records_in(hint: Any) -> Iterator[type]:
    if _field_names(hint):
        yield hint
    for part in get_type_hints(hint).values() if _field_names(hint) else get_args(hint):
        yield from _records_in(part)


_RECORDS = {record.__name__: record for record in _records_in(Saved)}
"""The only classes that loading a file can construct."""


class Checkpoint:
    """The file at `path`, which need not exist yet."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"checkpoint must be the path of a file, not {path!r}.")
        self.path = Path(path)
        self._due = time.monotonic() + 1
        if self.path.is_dir() or not os.access(self.path.absolute().parent, os.W_OK):
            raise InputError(
                f"checkpoint={str(path)!r} must be a file in a folder that can be written."
            )

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, saved: Saved) -> None:
        """Replace the file in one step, so that a kill leaves either the old run or the new."""
        began = time.monotonic()
        arrays: dict[str, Any] = {}
        tree = json.dumps({"bellcert": FORMAT, "run": _encode(saved, arrays)})
        draft = self.path.with_name(self.path.name + ".partial")
        with draft.open("wb") as file:
            np.savez(file, tree=np.frombuffer(tree.encode(), np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)
        # Often when that is cheap, and at least twice a minute.
        self._due = time.monotonic() + min(30, max(1, 50 * (time.monotonic() - began)))

    def load(self) -> Saved | None:
        if not self.path.exists():
            return None
        try:
            with self.path.open("rb") as file, np.load(file) as members:
                if members.zip.testzip() is not None:
                    raise ValueError("a checksum is wrong")
                arrays = dict(members)
            tree = json.loads(arrays["tree"].tobytes())
            saved = _decode(tree["run"], arrays) if tree["bellcert"] == FORMAT else None
        except Exception as error:  # arbitrary bytes can make the readers raise almost anything
            raise self._refusal(f"is damaged or is not a checkpoint ({error!r:.100})") from None
        if not isinstance(saved, Saved):
            raise self._refusal(f"has format {tree['bellcert']}, and this Bellcert reads {FORMAT}")
        return saved

    def require_same(self, stored: Mapping[str, str], present: Mapping[str, str]) -> None:
        if changed := [name for name in present if stored.get(name) != present[name]]:
            raise self._refusal(f"is of another problem: it differs in {', '.join(changed)}")

    def _refusal(self, complaint: str) -> InputError:
        return InputError(
            f"The checkpoint {self.path} {complaint}. It was left untouched; "
            "give another path to start afresh."
        )


def digest(*parts: Any) -> str:
    """A fingerprint of arrays, and of anything else by its `repr`."""
    fingerprint = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            fingerprint.update(part.astype("<f8" if part.dtype.kind == "f" else "<i8").tobytes())
        else:
            fingerprint.update(repr(part).encode())
    return fingerprint.hexdigest()


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    kind = type(value)
    if _RECORDS.get(kind.__name__) is kind:
        parts = {name: _encode(getattr(value, name), arrays) for name in _field_names(kind)}
        return {kind.__name__: parts}
    if isinstance(value, dict):
        return {"dict": value}
    if kind in (list, tuple):
        items = [_encode(item, arrays) for item in value]
        return items if kind is list else {"tuple": items}
    return float(value) if isinstance(value, float) else label_to_json(value)


def _decode(value: Any, arrays: Mapping[str, Any]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    match kind:
        case "array":
            return arrays[content]
        case "tuple":
            return tuple(_decode(content, arrays))
        case "dict":
            return content
    return _RECORDS[kind](**{name: _decode(part, arrays) for name, part in content.items()})
