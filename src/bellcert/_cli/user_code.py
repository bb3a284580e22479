"""Objects named as file.py:name, and errors raised by the code in such files."""

import importlib.util
import re
import sys
import traceback
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from bellcert._errors import InputError

# The prefix keeps a file such as queue.py from replacing the module of that name.
_PREFIX = "_bellcert_file_"
_FRAME = re.compile(r'File "(.+)", (line \d+, in .+)')


def split_name(text: str) -> tuple[Path, str]:
    """The file and the name in file.py:name or file.npz:name; the name is "" for other texts."""
    file, _, name = text.rpartition(":")
    return (Path(file), name) if file.lower().endswith((".py", ".npz")) else (Path(text), "")


def names_code(text: str) -> bool:
    return split_name(text)[0].suffix.lower() == ".py"


def load_object(text: str) -> Any:
    """Run the file of file.py:name, and return what it calls `name`."""
    path, name = split_name(text)
    if not name:
        raise InputError(f"Say which object of {path} to use, as in {path}:name.")
    defined = vars(_run(existing(path).resolve()))
    if name not in defined:
        names = [n for n, x in defined.items() if n[0] != "_" and not isinstance(x, ModuleType)]
        raise InputError(
            f"{path} does not define {name!r}; it has {', '.join(names) or 'nothing'}."
        )
    return defined[name]


def existing(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    return path


def users_line(error: Exception) -> str | None:
    """The last line of the user's own that `error` passed through."""
    files = {module.__file__ for name, module in sys.modules.items() if name.startswith(_PREFIX)}
    # A worker's traceback arrives only as text, and cloudpickle has renamed the file.
    files.add("<dynamic-code>")
    frames = _FRAME.findall("".join(traceback.format_exception(error)))
    lines = [f"{file}, {place}" for file, place in frames if file in files]
    return lines[-1] if lines else None


@cache
def _run(path: Path) -> ModuleType:
    import cloudpickle

    spec = importlib.util.spec_from_file_location(_PREFIX + path.stem.replace(".", "_"), path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # as a script can, the file may import its neighbours
    cloudpickle.register_pickle_by_value(module)  # workers cannot import it
    try:
        spec.loader.exec_module(module)
    except SyntaxError as error:
        raise InputError(f"{error.filename}, line {error.lineno}: {error.msg}.") from None
    return module
