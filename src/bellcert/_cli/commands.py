"""The commands and their help."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from bellcert._cli.options import QUESTION, STOPPING, Options, Seed, SourceOptions, Switch

app = App(
    name="bellcert",
    help="Values and policies of Markov decision processes, with proved error bars.",
    help_epilogue="Exit status: 0 if done, 1 if the request was not met, 2 on bad input.",
    help_format="plaintext",
    default_parameter=Parameter(negative_bool=(), negative_iterable=()),
    result_action="return_value",
)

_Source = Annotated[
    str,
    Parameter(help="A Gymnasium id, file.py:name, a model .npz, or a log (CSV, Parquet, xlsx)."),
]
_POLICY_FORMS = "a table with the columns state and action, an array (.npy), or file.py:name"


@app.command(sort_key=1)
def evaluate(
    source: _Source,
    /,
    *,
    policy: Annotated[
        str | None,
        Parameter(
            group=QUESTION,
            metavar="FILE",
            help=f"The policy: {_POLICY_FORMS}. Chains and logs need none.",
        ),
    ] = None,
    options: Options,
) -> int:
    """Bound the value of a policy."""
    from bellcert._cli.ask import ask

    return ask("evaluate", source, [policy], options)


@app.command(sort_key=2)
def optimize(
    source: _Source,
    /,
    *,
    options: Options,
    minimize: Annotated[bool, Parameter(group=QUESTION, show_default=False)] = False,
    policy_gap: Annotated[float | None, Parameter(group=STOPPING)] = None,
) -> int:
    """Find a policy, and bound the optimal value and what the policy loses against it.

    Parameters
    ----------
    minimize
        Treat the rewards as costs.
    policy_gap
        The most that the policy may lose: twice epsilon by default, inf for any, 0 for nothing.
    """
    from bellcert._cli.ask import ask

    return ask("optimize", source, [], options, minimize=minimize, policy_gap=policy_gap)


@app.command(sort_key=3)
def compare(
    source: _Source,
    /,
    policy_a: Annotated[str, Parameter(metavar="FILE", help=f"Policy A: {_POLICY_FORMS}.")],
    policy_b: Annotated[str, Parameter(metavar="FILE", help="Policy B, likewise.")],
    *,
    options: Options,
) -> int:
    """Bound the value of policy A minus that of policy B, and say which is higher."""
    from bellcert._cli.ask import ask

    return ask("compare", source, [policy_a, policy_b], options)


@app.command(sort_key=4)
def check(
    source: Annotated[str, Parameter(help="A Gymnasium id or file.py:name.")],
    /,
    *,
    options: SourceOptions | None = None,
    rng: Annotated[Seed, Parameter(help="A seed.")] = None,
) -> None:
    """Test a simulator for the mistakes that would void the guarantee."""
    from bellcert._cli.ask import check_source

    for name in check_source(source, options or SourceOptions(), rng):
        print(f"passed: {name}")


@app.command(sort_key=5)
def reproduce(
    *,
    out: Path = Path("figures"),
    trials: int | None = None,
    rng: Seed = None,
    progress: Switch = None,
) -> None:
    """Draw the figures of the EmpIRE paper, and write their numbers as CSV.

    Parameters
    ----------
    out
        The folder to write to.
    trials
        Runs for each point. The paper has 1000; the default takes a few minutes.
    rng
        A seed.
    progress
        Show progress on stderr. By default, only on a terminal.
    """
    from bellcert._cli.output import require_folder
    from bellcert.empire.reproduce import reproduce

    out.mkdir(parents=True, exist_ok=True)
    require_folder(out)
    for path in reproduce(out, trials=trials, rng=rng, progress=progress):
        print(path)
