"""Solves (I − A)x = r for a substochastic matrix A, by the method that suits its graph."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import linalg
from threadpoolctl import ThreadpoolController

from bellcert._compiled import kernel
from bellcert._types import Floats, Ints

_Indices = NDArray[np.uint32]
_DENSE_STATES = 250
_THREADED_STATES = 600
_QUICK_ITERATIONS = 50
_AFFORDABLE_FILL = 2e8


def threads_for(size: int) -> AbstractContextManager[object]:
    """On small systems BLAS threads gain nothing, and then spin on the simulator's cores."""
    if size > _THREADED_STATES:
        return nullcontext()
    limit: AbstractContextManager[object] = _libraries().limit(limits=1, user_api="blas")
    return limit


_libraries = cache(ThreadpoolController)


class Rows(NamedTuple):
    """A square matrix in compressed rows. Entries may repeat, and then add up."""

    data: Floats
    column: Ints
    pointer: Ints

    def to_sparse(self) -> sparse.csr_array:
        size = len(self.pointer) - 1
        return sparse.csr_array((self.data, self.column, self.pointer), shape=(size, size))


class Resolvent:
    """Applies (I − A)⁻¹, approximately.

    Small systems are factorised. Large ones go to a Krylov method, which is fast where the graph
    mixes; where it stalls the graph is usually thin, and a sparse factorisation has little fill.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.size = len(rows.pointer) - 1
        self._direct: Callable[[Floats, bool], Floats] | None = None
        if self.size <= _DENSE_STATES:
            self._direct = self._dense_solver()

    def solve(self, right: Floats, *, transposed: bool = False, accuracy: float = 1e-11) -> Floats:
        """x with (I − A)x ≈ right, or x(I − A) ≈ right."""
        if self._direct is None:
            answer, converged = self._iterate(right, transposed, accuracy)
            if converged:
                return answer
            if not self._is_thin():
                system = self._system.T if transposed else self._system
                return np.asarray(linalg.lgmres(system, right, rtol=accuracy, maxiter=300)[0])
            self._direct = self._sparse_solver()
        return self._direct(right, transposed)

    def inverse(self) -> Floats:
        """(I − A)⁻¹ as a dense matrix."""
        return np.ascontiguousarray(self._dense_solver()(np.eye(self.size), True).T)

    @cached_property
    def _system(self) -> sparse.csr_array:
        return sparse.csr_array(sparse.eye_array(self.size) - self.rows.to_sparse())

    def _dense_solver(self) -> Callable[[Floats, bool], Floats]:
        factors, pivots, _ = lapack.dgetrf(_dense_system(*self.rows))
        return lambda right, flip: lapack.dgetrs(factors, pivots, right, trans=int(flip))[0]

    def _sparse_solver(self) -> Callable[[Floats, bool], Floats]:
        try:
            solve: Callable[..., Floats] = linalg.splu(self._system.tocsc()).solve
        except RuntimeError:  # singular: as in the dense case, the answer is not finite
            return lambda right, _: np.full_like(right, np.nan)
        return lambda right, flip: solve(right, "T" if flip else "N")

    def _iterate(self, right: Floats, transposed: bool, accuracy: float) -> tuple[Floats, bool]:
        data, column, pointer = self.rows
        if transposed:
            flipped = self.rows.to_sparse().T.tocsr()
            data, column, pointer = flipped.data, flipped.indices, flipped.indptr
        # Narrow indices that cannot be negative make the sweeps faster.
        rows = (data, column.astype(np.uint32), pointer.astype(np.uint32))
        scale = float(np.abs(right).max()) or 1.0
        # One symmetric Gauss–Seidel sweep is an affine map x ↦ Bx + c with the same fixed point.
        zero = np.zeros(self.size)
        operator = linalg.LinearOperator(
            (self.size, self.size), lambda x: x - _sweep(*rows, zero, x), dtype=np.float64
        )
        with np.errstate(all="ignore"):
            swept = _sweep(*rows, right / scale, zero)
            answer, _ = linalg.bicgstab(operator, swept, rtol=accuracy, maxiter=_QUICK_ITERATIONS)
            miss = np.linalg.norm(swept - operator @ answer)
            converged = miss <= 10 * accuracy * np.linalg.norm(swept) + 1e-14 * np.linalg.norm(
                answer
            )
        return answer * scale, bool(converged)

    def _is_thin(self) -> bool:
        """Whether a factorisation would stay small, judged by the envelope without the hubs."""
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        graph = sparse.csr_array(abs(self._system) + abs(self._system.T))
        plain = np.flatnonzero(np.diff(graph.indptr) < 10 * math.sqrt(self.size))
        graph = graph[plain][:, plain]
        rank = np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True))
        edges = graph.tocoo()
        reach = np.zeros(len(plain))
        np.maximum.at(reach, edges.row, rank[edges.row] - rank[edges.col])
        return bool(reach.sum() <= _AFFORDABLE_FILL)


@kernel
def _dense_system(data: Floats, column: Ints, pointer: Ints) -> Floats:
    size = len(pointer) - 1
    system = np.zeros((size, size))
    for row in range(size):
        system[row, row] = 1.0
        for entry in range(pointer[row], pointer[row + 1]):
            system[row, column[entry]] -= data[entry]
    return system


@kernel
def _sweep(
    data: Floats, column: _Indices, pointer: _Indices, right: Floats, start: Floats
) -> Floats:
    x = start.copy()
    size = len(x)
    for step in range(2 * size):
        row = step if step < size else 2 * size - 1 - step
        total, stay = right[row], 0.0
        for entry in range(pointer[row], pointer[row + 1]):
            if column[entry] == row:
                stay += data[entry]
            else:
                total += data[entry] * x[column[entry]]
        x[row] = total / (1 - stay)
    return x
