"""A result as plain text for terminals, and as HTML for notebooks."""

import re
import textwrap
from collections.abc import Iterable
from html import escape

import numpy as np

from bellcert._report.labels import text_of
from bellcert._report.rounding import interval_texts
from bellcert._report.tables import policy_steps
from bellcert._report.wording import facts, guarantee
from bellcert._result import Interval, Result

_WIDTH = 88
_MOST_ROWS = 20
_ROWS_OF_A_LONG_TABLE = 10


def summary(result: Result, *, with_states: bool = False) -> str:
    """The guarantee and the facts; also the first states, if asked for or if there is no start."""
    lines = wrapped(guarantee(result), _WIDTH)
    for heading, fact in facts(result):
        first, *rest = wrapped(fact, _WIDTH - 16)
        lines += [f"  {heading:<14}{first}", *(" " * 16 + line for line in rest)]
    if result.tables is not None and (with_states or result.start is None):
        rows, footer = _first_states(result)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["", *("  " + "  ".join(map(str.rjust, row, widths)) for row in rows)]
        lines += [f"  {footer}"] if footer else []
    return "\n".join(lines)


def wrapped(text: str, width: int) -> list[str]:
    """Lines that split no interval, option or number."""
    joined = re.sub(r"(\[[^ ]+,) ", "\\1\N{NO-BREAK SPACE}", text)
    lines = textwrap.wrap(joined, width, break_long_words=False, break_on_hyphens=False)
    return [line.replace("\N{NO-BREAK SPACE}", " ") for line in lines]


def to_html(result: Result) -> str:
    """The guarantee, the facts and the first states."""
    listed = "".join(
        f'<tr><th>{heading}</th><td style="text-align: left">{escape(fact)}</td></tr>'
        for heading, fact in facts(result)
    )
    parts = [f"<p><strong>{escape(guarantee(result))}</strong></p>", f"<table>{listed}</table>"]
    if result.tables is not None:
        (header, *rows), footer = _first_states(result)
        body = "".join(_html_row("td", row) for row in rows)
        parts.append(
            f"<table><thead>{_html_row('th', header)}</thead><tbody>{body}</tbody></table>"
        )
        parts += [f"<p>{footer}</p>"] if footer else []
    # These classes stop Jupyter from typesetting a label that holds two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _html_row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"


def _first_states(result: Result) -> tuple[list[list[str]], str]:
    """A header and a row for each state shown, the target's first; and what is left out."""
    tables, steps = result.tables, policy_steps(result)
    assert tables is not None
    count = tables.space.n_states
    shown = np.arange(count)
    if count > _MOST_ROWS:
        shown = np.argsort(~tables.targeted, kind="stable")[:_ROWS_OF_A_LONG_TABLE]
    rows = [["state", "value", "lower", "upper"]]
    if steps:
        rows[0].append("action" if len(steps) == 1 else "first action")
    for number in shown.tolist():
        state = tables.space.states[number]
        interval = Interval(*(band[number] for band in tables.values))
        rows.append([text_of(state), *interval_texts(interval)])
        if steps:
            rows[-1].append(text_of(steps[0][state]) if state in steps[0] else "")
    return rows, f"... and {count - len(shown):,} more states" if count > len(shown) else ""
