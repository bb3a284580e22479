"""One question from start to end: check the paths, open the source, run, and report."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import bellcert
from bellcert._cli.matching import read_start
from bellcert._cli.options import Options, SourceOptions, given
from bellcert._cli.output import deliver, require_writable
from bellcert._cli.policies import read_policy
from bellcert._cli.sources import names_environment, open_source, options_for
from bellcert._cli.spelling import respell, spelled_as_options
from bellcert._cli.user_code import split_name
from bellcert._errors import InputError
from bellcert._result import Result
from bellcert._sources.recorded import Recorded


def ask(
    task: str, source_name: str, policy_names: Sequence[str | None], options: Options, **own: Any
) -> int:
    """Call `bellcert.<task>`, with the keywords `own` to it alone, and return the exit status."""
    inputs = [split_name(name)[0] for name in (source_name, *policy_names) if name]
    require_writable(options.output, options.run.checkpoint, inputs)
    groups = (options.question, options.stopping, options.run)
    keywords: dict[str, Any] = given(*groups) | own | {"gamma": options.gamma}
    names = {
        *options_for(source_name),
        *keywords,
        *(name for group in groups for name in vars(group)),
    }

    def report(result: Result) -> None:
        notes = tuple(respell(note, names) for note in result.notes)
        deliver(replace(result, notes=notes), options.output)

    with spelled_as_options(names), _cluster(keywords.pop("scheduler", None)) as executor:
        source = open_source(source_name, given(options.source, options.log))
        horizon, encoding = options.question.horizon, options.log.encoding or "utf-8"
        policies = [
            None if name is None else read_policy(name, source.space, horizon, encoding)
            for name in policy_names
        ]
        keywords["start"] = read_start(options.question.start, source)
        try:
            result = getattr(bellcert, task)(source, *policies, executor=executor, **keywords)
        except Exception as error:
            if isinstance(partial := getattr(error, "result", None), Result):
                report(partial)
            raise
    report(result)
    return 0 if result.certified else 1


def check_source(name: str, options: SourceOptions, rng: int | None) -> tuple[str, ...]:
    """The names of the checks that the source passes."""
    with spelled_as_options(options_for(name)):
        if names_environment(name) and not given(options):  # a check needs no reward range
            return bellcert.check_simulator(name, rng=rng)
        source = open_source(name, given(options))
        if isinstance(source, Recorded):
            raise InputError(f"{name} is a log, and check needs a simulator or an environment.")
        return bellcert.check_simulator(source, rng=rng)


@contextmanager
def _cluster(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client, comm
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'dask[distributed]'.") from None
    try:
        comm.get_address_host_port(address)  # a Client that fails on this hangs at exit
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        yield client
