"""Takes a log's rows into a tally, holding as few of them at once as their order allows."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from bellcert._errors import InputError
from bellcert._logs.cells import Cells
from bellcert._logs.files import BATCH_ROWS, read_ahead
from bellcert._logs.order import Scattered, counts_steps, sort_rows, whole_episodes, whole_runs
from bellcert._logs.rows import Rows
from bellcert._logs.steps import (
    Endings,
    Outline,
    check_transitions,
    link_sequences,
    link_transitions,
)
from bellcert._logs.values import Times


@dataclass(frozen=True)
class Reader:
    """Reads `batches`, which have these `parts`, once or at most twice."""

    batches: Iterable[Rows]
    parts: Collection[str]
    endings: Endings
    times: Times
    repeated_times: str | None
    new_cells: Callable[[], Cells]

    def read(self) -> tuple[Cells, Outline]:
        if "next_state" not in self.parts:
            return self._all_at_once(self.batches)
        with read_ahead(self._transitions()) as batches:
            if "episode" not in self.parts:
                return self._in_any_order(batches)
            with suppress(Scattered):
                return self._episodes_in_turn(batches)
        return self._all_at_once(self._transitions())

    def _in_any_order(self, batches: Iterable[Rows]) -> tuple[Cells, Outline]:
        if self.endings.ends == "terminal":
            raise InputError(
                "ends='terminal' needs each episode's last row, which counts and rows with no "
                "episode do not show. Use a terminated column or terminal_states=."
            )
        cells = self.new_cells()
        for rows in batches:
            cells.add(rows)
        return cells, Outline()

    def _episodes_in_turn(self, batches: Iterable[Rows]) -> tuple[Cells, Outline]:
        """The same as `_all_at_once`, if whole episodes follow one another."""
        cells, outlines, clocks = self.new_cells(), [], set[bool]()
        for rows in whole_episodes(batches):
            try:
                counted = self._sort(rows)
                outline = link_transitions(rows, self.endings, counted)
                cells.add_in_order(rows)
            except InputError:  # which later rows of the same episodes may yet settle
                raise Scattered from None
            if not rows["begins"].all():
                clocks.add(counted)
            if outline.lengths is None or len(clocks) > 1:
                raise Scattered
            outlines.append(outline)
        return cells, Outline.join(outlines)

    def _all_at_once(self, batches: Iterable[Rows]) -> tuple[Cells, Outline]:
        rows = Rows.join(map(Rows.narrowed, batches))
        counted = self._sort(rows)
        if "next_state" in self.parts:
            outline = link_transitions(rows, self.endings, counted)
        else:
            outline = link_sequences(rows, self.endings, counted, marked="episode" in self.parts)
        cells = self.new_cells()
        add = cells.add_in_order if outline.ordered else cells.add
        for steps in whole_runs(rows, BATCH_ROWS):
            add(steps)
        return cells, outline

    def _transitions(self) -> Iterator[Rows]:
        return (check_transitions(rows, self.endings) for rows in self.batches)

    def _sort(self, rows: Rows) -> bool:
        """Sort `rows`, and say whether their times count steps."""
        sort_rows(rows, self.repeated_times)
        return bool(self.times.are_numbers) and counts_steps(rows)
