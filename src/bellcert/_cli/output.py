"""Where a result goes: stdout, a table and a figure."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

from bellcert._cli.options import OutputOptions
from bellcert._errors import InputError
from bellcert._report.tables import TABLE_SUFFIXES, write_table
from bellcert._report.text import summary
from bellcert._result import Result

_FIGURE_SUFFIXES = (".png", ".pdf", ".svg")


def require_writable(
    output: OutputOptions, checkpoint: Path | None, inputs: Sequence[Path]
) -> None:
    """Refuse now, and not after an hour of sampling, a path that cannot or must not be written."""
    taken = {path.resolve() for path in inputs}
    for option, path, suffixes in (
        ("--checkpoint", checkpoint, ()),
        ("--out", output.out, TABLE_SUFFIXES),
        ("--plot", output.plot, _FIGURE_SUFFIXES),
    ):
        if path is None:
            continue
        if path.is_dir():
            raise InputError(f"{option} needs the name of a file, and {path} is a folder.")
        if suffixes and path.suffix.lower() not in suffixes:
            raise InputError(f"{option} must end in one of {', '.join(suffixes)}; got {path}.")
        if path.resolve() in taken:
            raise InputError(f"{option} would overwrite {path}, which this command also uses.")
        taken.add(path.resolve())
        require_folder(path.parent)
        if path.exists():
            path.open("ab").close()  # fails if it is read-only, or open in a spreadsheet


def require_folder(folder: Path) -> None:
    try:
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Nothing can be written in {folder}: {error.strerror}.") from None


def deliver(result: Result, output: OutputOptions) -> None:
    """Print first: if a file then cannot be written, the answer is still not lost."""
    text = result.to_json() if output.json else summary(result, with_states=bool(result.policy))
    encoding = sys.stdout.encoding or "utf-8"
    with suppress(BrokenPipeError):  # a reader such as `head` may stop early; the files still count
        print(text.encode(encoding, "backslashreplace").decode(encoding))
    if output.out is not None:
        write_table(result, output.out)
    if output.plot is not None:
        result.plot().savefig(output.plot, dpi=150)
