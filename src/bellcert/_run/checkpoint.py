"""Stores a run in one .npz file: a JSON tree whose arrays are the other members. No pickle."""

import hashlib
import json
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from bellcert._analysis import Budget, Knowledge
from bellcert._certificates.episode import Wagers
from bellcert._certificates.ledger import Ledger, Stakes
from bellcert._errors import InputError
from bellcert._jobs import Draws, Harvest, Job, Play
from bellcert._labels import label_to_json
from bellcert._candidate import Candidate, Contest
from bellcert._planning.freezing import Nursery
from bellcert._tally import Tally
from bellcert._types import Label

FORMAT = 1


@dataclass(eq=False)
class Position:
    """Where a run is in its sequence of batches.

    Attributes
    ----------
    entropy, batch
        With a block's number, these make its seed.
    samples, unchecked
        The steps of all absorbed batches, and those of them since the last check.
    jobs, blocks_done, harvests
        The batch under way: its plan, its finished prefix, and that prefix's draws for each job.
    """

    entropy: int
    batch: int = 0
    samples: int = 0
    unchecked: int = 0
    history: list[tuple[Any, ...]] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    blocks_done: int = 0
    harvests: list[list[Harvest]] = field(default_factory=list)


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


_RECORDS: dict[str, Any] = {
    record.__name__: record
    for record in (
        Budget,
        Candidate,
        Contest,
        Nursery,
        Draws,
        Harvest,
        Knowledge,
        Ledger,
        Play,
        Position,
        Saved,
        Stakes,
        Tally,
        Wagers,
    )
}


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._due = 0.0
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
                arrays = dict(members)
            tree = json.loads(arrays["tree"].tobytes())
            saved = _decode(tree["run"], arrays) if tree["bellcert"] == FORMAT else None
        except (
            OSError,
            ValueError,
            TypeError,
            EOFError,
            KeyError,
            BadZipFile,
            RuntimeError,
        ) as error:
            raise self.refusal(f"is damaged or is not a checkpoint ({error!r:.100})") from None
        if not isinstance(saved, Saved):
            raise self.refusal(f"has format {tree['bellcert']}, so it needs a newer Bellcert")
        return saved

    def require_same(self, stored: Mapping[str, str], present: Mapping[str, str]) -> None:
        if changed := [name for name in present if stored.get(name) != present[name]]:
            raise self.refusal(f"is of another problem: it differs in {', '.join(changed)}")

    def refusal(self, complaint: str) -> InputError:
        return InputError(
            f"The checkpoint {self.path} {complaint}. It was left untouched; "
            "give another path to start afresh."
        )


def digest(*parts: Any) -> str:
    """A fingerprint of arrays, and of anything else by its `repr`."""
    fingerprint = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        fingerprint.update(part.astype("<f8").tobytes() if is_array else repr(part).encode())
    return fingerprint.hexdigest()


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    if is_dataclass(value) and type(value).__name__ in _RECORDS:
        parts = {part.name: _encode(getattr(value, part.name), arrays) for part in fields(value)}
        return {type(value).__name__: parts}
    if isinstance(value, dict):
        return {"dict": value}
    if isinstance(value, list | tuple):
        items = [_encode(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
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
