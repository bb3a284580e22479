"""The options that commands share, named after the library's keywords. Docstrings are --help."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from cyclopts import Group, Parameter, validators

_Labels: TypeAlias = Annotated[list[str] | None, Parameter(consume_multiple=True, metavar="LABEL")]
_Pairs: TypeAlias = Annotated[
    list[str] | None, Parameter(consume_multiple=True, metavar="NAME=VALUE")
]
_Range: TypeAlias = Annotated[tuple[float, float] | None, Parameter(metavar="LOW HIGH")]
Switch: TypeAlias = Annotated[bool | None, Parameter(negative_bool="no-")]
Seed: TypeAlias = Annotated[
    int | None, Parameter(alias="--seed", validator=validators.Number(gte=0))
]

QUESTION = Group.create_ordered("Question")
STOPPING = Group.create_ordered("When to stop")


def given(*options: Any) -> dict[str, Any]:
    """The options that the user gave; the others keep the library's defaults."""
    return {
        name: value for group in options for name, value in vars(group).items() if value is not None
    }


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@Parameter(name="*", group=QUESTION)
@dataclass(frozen=True, kw_only=True)
class QuestionOptions:
    horizon: int | None = None
    """Count only this many steps."""
    start: _Labels = None
    """A state, a distribution as in A=0.3 B=0.7, or all. By default the source's own, or all."""
    delta: float | None = None
    """All bounds hold together with probability 1 - delta. By default 0.05."""
    target: Literal["value", "q"] | None = None
    """With q, the accuracy is asked of every action value as well."""
    return_range: _Range = None
    """Sure bounds on the return from any state, such as 0 1 for a probability."""


@Parameter(name="*", group=STOPPING)
@dataclass(frozen=True, kw_only=True)
class StoppingOptions:
    epsilon: float | None = None
    """The error to reach: half the width of the interval."""
    relative: float | None = None
    """The error to reach, as a fraction of the value."""
    threshold: float | None = None
    """Also stop once the start's interval lies on one side of this."""
    max_samples: Annotated[float | None, Parameter(metavar="INT")] = None
    """A budget of simulator steps, such as 1e6."""
    max_seconds: float | None = None
    """A budget of time."""


@Parameter(name="*", group=Group.create_ordered("Output"))
@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    json: Annotated[bool, Parameter(show_default=False)] = False
    """Print the whole result as JSON."""
    out: Path | None = None
    """Write the table of states to a .csv, .tsv or .parquet file."""
    plot: Path | None = None
    """Draw the result in a .png, .pdf or .svg file."""


@Parameter(name="*", group=Group.create_ordered("Running"))
@dataclass(frozen=True, kw_only=True)
class RunOptions:
    rng: Seed = None
    """A seed. One seed gives one result, with any number of workers."""
    workers: int | None = None
    """The number of local processes that draw."""
    scheduler: Annotated[str | None, Parameter(metavar="ADDRESS")] = None
    """Draw on the Dask cluster with this scheduler."""
    checkpoint: Path | None = None
    """A file to save the run to, and to resume it from."""
    progress: Switch = None
    """Show progress on stderr. By default, only on a terminal."""


@Parameter(name="*", group=Group.create_ordered("Source"))
@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    reward_range: _Range = None
    """The lowest and the highest reward that one step can ever pay."""
    make: _Pairs = None
    """Arguments for gymnasium.make, or for the function in file.py:name, as in map_name=8x8."""
    access: Literal["auto", "generative", "episodes"] | None = None
    """Whether an environment's state is set, or it is only reset."""
    deterministic_rewards: bool | None = None
    """Declare that the reward is a function of the state and the action."""
    known_support: bool | None = None
    """Declare a model's possible outcomes, without their probabilities."""


@Parameter(name="*", group=Group.create_ordered("Log"))
@dataclass(frozen=True, kw_only=True)
class LogOptions:
    columns: _Pairs = None
    """Which column is which, as in episode=user time=date. A bare action= ignores that one."""
    rewards: _Pairs = None
    """The reward for entering each state, as in won=1 (0 for the rest); or file.py:function."""
    action_rewards: _Pairs = None
    """The reward for taking each action, as in replace=-10 (0 for the rest)."""
    terminal_states: _Labels = None
    """Entering one of these ends the episode."""
    ends: Literal["terminal", "censored"] | None = None
    """Where a sequence just stops: whether the process ended, or only the observation."""
    states: _Labels = None
    """Declare that there are no other states. A single number n stands for 0 to n - 1."""
    actions: _Labels = None
    """All the actions, if the log does not show them all; or their number."""
    terminates: Switch = None
    """With no-, declare that the process never ends."""
    after_terminal: Literal["drop", "restart"] | None = None
    """What to do with rows that follow the end of their episode."""
    repeated_times: Literal["keep", "first", "last"] | None = None
    """Which to use of the rows of one episode that have the same time."""
    time_format: str | None = None
    """How times are written, such as %d-%m-%Y."""
    encoding: str | None = None
    """The encoding of the log and of policy files, if it is not UTF-8."""
    separator: str | None = None
    """The character between fields, if it is not a comma, semicolon, tab or bar."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for numbers such as 1,250 that can be read in two ways."""
    sheet: str | None = None
    """The sheet of a workbook."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options:
    """All that `evaluate`, `optimize` and `compare` share."""

    gamma: Annotated[float, Parameter(group=QUESTION)]
    """The discount, from 0 to 1. With 1, the total reward until termination."""
    question: QuestionOptions = QuestionOptions()
    stopping: StoppingOptions = StoppingOptions()
    output: OutputOptions = OutputOptions()
    run: RunOptions = RunOptions()
    source: SourceOptions = SourceOptions()
    log: LogOptions = LogOptions()
