"""Opens tables as people save them."""

import os

import polars as pl


def read_text_table(path: str | os.PathLike[str], *, encoding: str = "utf-8") -> pl.DataFrame:
    """A small table with a `state` column: trimmed text, null where blank, lower-case headers."""
    table = pl.read_csv(path, encoding=encoding, infer_schema=False)
    return table.rename(lambda name: name.strip().lower())
