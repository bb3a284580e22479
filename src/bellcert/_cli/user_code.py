"""Objects named as file.py:name, and errors raised by the code in such files."""

import importlib.util
import sys
import traceback
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from bellcert._errors import InputError

# The prefix keeps a file such as queue.py from replacing the module of that name.
_PREFIX = "_bellcert_file_"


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


def raised_in_user_code(error: Exception) -> bool:
    return bool(_user_lines(error))


def describe_failure(error: Exception) -> str:
    """The exception, and the last line of the user's own that it passed through."""
    what = "".join(traceback.format_exception_only(error)).rstrip()
    lines = _user_lines(error)
    return f"{lines[-1]}: {what}" if lines else what


def _user_lines(error: Exception) -> list[str]:
    return [
        f"{frame.f_code.co_filename}, line {line}, in {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith(_PREFIX)
    ]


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
