"""Values and policies of Markov decision processes, with proved error bars."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bellcert import empire
    from bellcert._errors import AssumptionError, InputError
    from bellcert._logs.log import Log
    from bellcert._logs.read import read_log
    from bellcert._monitor import Monitor
    from bellcert._questions import compare, evaluate, optimize
    from bellcert._result import Check, Interval, Need, Result
    from bellcert._sources.diagnose import check_simulator
    from bellcert._sources.environment import from_gymnasium
    from bellcert._sources.model import Model, Solution
    from bellcert._sources.simulator import Simulator
    from bellcert._types import ALL

__all__ = [
    "ALL",
    "AssumptionError",
    "Check",
    "InputError",
    "Interval",
    "Log",
    "Model",
    "Monitor",
    "Need",
    "Result",
    "Simulator",
    "Solution",
    "check_simulator",
    "compare",
    "empire",
    "evaluate",
    "from_gymnasium",
    "optimize",
    "read_log",
]

# Names load on first use, so that `import bellcert` does not wait for numba, SciPy or polars.
_EXPORTS = {
    "_errors": ("AssumptionError", "InputError"),
    "_logs.log": ("Log",),
    "_logs.read": ("read_log",),
    "_monitor": ("Monitor",),
    "_questions": ("compare", "evaluate", "optimize"),
    "_result": ("Check", "Interval", "Need", "Result"),
    "_sources.diagnose": ("check_simulator",),
    "_sources.environment": ("from_gymnasium",),
    "_sources.model": ("Model", "Solution"),
    "_sources.simulator": ("Simulator",),
    "_types": ("ALL",),
}


def __getattr__(name: str) -> Any:
    if name == "empire":
        return import_module("bellcert.empire")
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"bellcert.{module}"), name)
    raise AttributeError(f"module 'bellcert' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
