"""What a user sees of a result. The results are built by hand, so that every number is known."""

import io
import json
import math
import subprocess
import sys
from dataclasses import replace
from decimal import Decimal
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bellcert._cli.policies import read_policy
from bellcert._policy import tabulate
from bellcert._report import progress
from bellcert._report.labels import escape_formula, unescape_formula
from bellcert._report.rounding import at_most, confidence, interval_texts
from bellcert._report.tables import write_table
from bellcert._result import Bands, Check, Interval, Need, Question, Result, Tables
from bellcert._space import Space

AWKWARD = [
    "=1+1",
    "'=1+1",
    "@home",
    "-x",
    "-1",
    "007",
    "e\u0301",
    "NA",
    "a,b",
    'say "hi"',
    "<b>$x^$</b>",
]


def make_result(states=2, actions=2, *, fields=(), **asked):
    """State number s has the value s ± 0.25, and pair number z has had 10 (z + 1) draws."""
    space = Space.of(states, actions)
    values, q = np.arange(float(space.n_states)), np.arange(float(space.n_pairs))
    tables = Tables(
        space,
        Bands(values, values - 0.25, values + 0.25),
        Bands(q, q - 0.5, q + 0.5),
        10 * (q + 1),
        np.ones(space.n_states, bool),
    )
    result = Result(
        question=Question(**{"task": "evaluate", "gamma": 0.9, "delta": 0.05} | asked),
        tables=tables,
        start=Interval(0.5, 0.25, 0.75),
        error=0.25,
        samples=12_345,
        certified=True,
        stop_reason="certified",
        history=(
            Check(0, -math.inf, math.inf, math.inf, None, 0.0),
            Check(1000, 0.0, 1.0, 0.5, None, 0.5),
            Check(12_345, 0.25, 0.75, 0.25, None, 1.5),
        ),
        certificates=("local", "pooled"),
    )
    return replace(result, **dict(fields))


def unbounded_result():
    result = make_result(2, lambda state: range(state + 1))
    bands = Bands(np.array([1.0, np.nan]), np.array([0.0, np.nan]), np.array([np.inf, np.nan]))
    tables = replace(result.tables, values=bands)
    return replace(result, tables=tables, start=Interval(1, 0, np.inf), error=np.inf)


def words(result):
    return " ".join(repr(result).split())


SHORT = {"certified": False, "stop_reason": "budget", "samples_needed": 123_456}


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({"gamma": 0.9999999}, "the expected discounted reward (gamma = 0.9999999) from the start"),
        ({"gamma": 1}, "the expected total reward until termination from the start"),
        ({"gamma": 1, "horizon": 100}, "the expected total reward over 100 steps from the start"),
        ({"horizon": 1}, "(gamma = 0.9) over 1 step from the start lies in [0.25, 0.75]."),
        ({"task": "optimize"}, "With probability at least 95%, the maximum expected"),
        ({"task": "optimize", "minimize": True}, "the minimum expected"),
        ({"task": "compare"}, "from the start, minus policy B's, lies in [0.25, 0.75]"),
        ({"target": "q"}, "every action value is within 0.25 of its estimate"),
    ],
)
def test_repr_says_which_value_is_certified(asked, expected):
    assert expected in words(make_result(**asked))


def test_repr_without_a_start_lists_the_first_states():
    text = words(make_result(1000, fields={"start": None}))
    assert "from every state is within 0.25 of its estimate" in text
    assert "state value lower upper 0 0 -0.25 0.25 1 1 0.75 1.25" in text
    assert text.endswith("and 990 more states")


def test_repr_names_certificates_notes_and_needs():
    fields = {"notes": ("Assumes X.",), "needs": (Need("a", None, 1234), Need((1, 2), 0, 7))}
    text = words(make_result(fields=fields))
    assert "certificates local, pooled" in text
    assert "note Assumes X." in text
    assert "about 1,200 more at state a most useful about 7 more at state (1, 2), action 0" in text


@pytest.mark.parametrize(
    ("asked", "fields", "expected"),
    [
        ({"epsilon": 0.1}, {}, "the error is 0.25, and 0.1 was asked for"),
        ({"relative": 0.1}, {}, "the relative error is 1, and 0.1 was asked for"),
        ({"relative": 0.1}, {"start": Interval(-1, -1.25, -0.75)}, "relative error is 0.334"),
        ({"relative": 0.1}, {"start": None}, "the relative error has no bound yet"),
        ({"policy_gap": 0.0}, {"policy_gap": 0.12341}, "the policy gap is 0.124, and 0 was asked"),
        ({"relative": 0.1, "target": "q"}, {}, "the relative error has no bound yet"),
        ({"threshold": 0.5}, {}, "cannot tell whether above or below the threshold 0.5"),
        (
            {"task": "compare", "threshold": 0},
            {"tables": None},
            "cannot tell which policy has the higher value",
        ),
    ],
)
def test_repr_says_what_is_short(asked, fields, expected):
    text = words(make_result(fields=SHORT | fields, **asked))
    assert expected in text
    assert "not certified: the budget ran out" in text
    assert "about 120,000 more samples" in text


def test_repr_of_an_uncertified_log_states_its_premise():
    fields = {"certified": False, "stop_reason": "data exhausted", "notes": ("Not Markov.",)}
    result = make_result(fields=fields)
    assert "not certified: see the notes" in words(result)
    assert words(result).startswith("If the states are Markov, then with probability")


def test_repr_blames_only_what_is_short():
    result = make_result(epsilon=0.3, policy_gap=0.6, fields=SHORT | {"policy_gap": 0.7})
    assert "the error is" not in words(result)


@pytest.mark.parametrize(("decision", "winner"), [("above", "A"), ("below", "B")])
def test_compare_names_the_higher_policy(decision, winner):
    result = make_result(task="compare", threshold=0.0, fields={"decision": decision})
    assert f"policy {winner} has the higher value" in words(result)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.floats(allow_nan=False), min_size=3, max_size=3).map(sorted))
def test_printed_bounds_are_still_bounds(ordered):
    lower, value, upper = ordered
    texts = interval_texts(Interval(value, lower, upper))
    assert float(texts[1]) <= lower
    assert float(texts[2]) >= upper
    assert Decimal(texts[1]) <= Decimal(texts[0]) <= Decimal(texts[2])
    assert float(at_most(abs(value))) >= abs(value)


@pytest.mark.parametrize(
    ("interval", "expected"),
    [
        ((0.542026, 0.522099, 0.561901), ("0.542", "0.522", "0.562")),
        ((-1000.5, -1000.50126, -1000.49874), ("-1000.5", "-1000.50126", "-1000.49874")),
        ((4.2e-9, 0.0, 8.4001e-9), ("4.2e-9", "0", "8.41e-9")),
        ((0.1, 0.1, 0.1), ("0.1", "0.1", "0.1")),
        ((12.345, 3.999, math.inf), ("12.3", "3.9", "inf")),
    ],
)
def test_digits_follow_the_width(interval, expected):
    assert interval_texts(Interval(*interval)) == expected


def test_confidence_is_never_rounded_up():
    assert [confidence(d) for d in (0.5, 0.05, 1e-6, 1e-30)] == [
        *("50%", "95%", "99.9999%", "1 - 1e-30")
    ]


def test_html_shows_labels_and_notes_as_text():
    texts, parser = [], HTMLParser()
    parser.handle_data = texts.append
    parser.feed(make_result(AWKWARD, fields={"notes": ("<i>a & b</i>",)})._repr_html_())
    assert {*AWKWARD, "<i>a & b</i>"} <= set(texts)


def test_json_has_the_fields_and_the_policy_in_the_order_of_states():
    policy = {"b": "left", (1, np.int64(2)): "right"}
    fields = {"policy": policy, "needs": (Need(frozenset(), None, 3),)}
    result = make_result([(1, np.int64(2)), "end", "b"], ["left", "right"], fields=fields)
    document = json.loads(result.to_json())
    assert document["states"] == [[1, 2], "end", "b"]
    assert document["policy"] == ["right", None, "left"]
    assert document["start"] == {"value": 0.5, "lower": 0.25, "upper": 0.75}
    assert document["q_upper"] == [[0.5, 1.5], [2.5, 3.5], [4.5, 5.5]]
    assert document["needs"] == [{"state": "frozenset()", "action": None, "rows": 3}]
    assert document["question"]["gamma"] == 0.9
    assert set(Result.__dataclass_fields__) - set(document) == {"tables"}
    staged = replace(result, policy=[policy, {"b": "right"}])
    assert json.loads(staged.to_json())["policy"][1] == [None, None, "right"]


def test_json_is_strict():
    document = json.loads(unbounded_result().to_json(), parse_constant=pytest.fail)
    assert (document["error"], document["start"]["upper"]) == (None, None)
    assert document["lower"] == [0, None]
    assert document["q"] == [[0, None], [1, 2]]


def test_frame_has_a_row_for_each_state():
    assert make_result(fields={"policy": {0: 1}}).to_frame().to_dicts() == [
        {"state": 0, "value": 0, "lower": -0.25, "upper": 0.25, "action": 1, "samples": 30},
        {"state": 1, "value": 1, "lower": 0.75, "upper": 1.25, "action": None, "samples": 70},
    ]
    assert make_result(2, ["a", "b"], target="q").to_frame()["q[a]"].to_list() == [0, 2]
    assert make_result(fields={"tables": None}).to_frame().rows() == [("start", 0.5, 0.25, 0.75)]


def test_csv_holds_no_formula(tmp_path):
    write_table(make_result(AWKWARD[:6]), tmp_path / "out.csv")
    cells = pl.read_csv(tmp_path / "out.csv", infer_schema=False)["state"].to_list()
    assert cells == ["'=1+1", "''=1+1", "'@home", "'-x", "-1", "007"]


@settings(derandomize=True, deadline=None, database=None)
@given(st.text("'=+-@1.a"))
def test_escaping_can_be_undone(text):
    assert unescape_formula(escape_formula(text)) == text


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet"])
@pytest.mark.parametrize("horizon", [None, 1, 3])
@pytest.mark.parametrize("labels", [AWKWARD, [(0, "a"), (np.int64(1), "b"), 1, "1", 2.5], [3, -1]])
def test_written_policy_reads_back(tmp_path, suffix, horizon, labels):
    steps = [
        dict(zip(labels[1:], labels[step:] + labels * 2, strict=False))
        for step in range(horizon or 1)
    ]
    policy = steps if horizon else steps[0]
    result = make_result(labels, labels, horizon=horizon, fields={"policy": policy})
    space, path = result.tables.space, tmp_path / f"policy{suffix}"
    write_table(result, path)
    read = read_policy(str(path), space, horizon, "utf-8")
    assert np.array_equal(tabulate(read, space, horizon), tabulate(policy, space, horizon))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "result",
    [
        make_result(AWKWARD, ["$x^$", "_b"], threshold=3.0, fields={"notes": ("$x^$",)}),
        make_result(1, None, fields={"history": (), "start": None}),
        make_result(task="compare", threshold=0.0, fields={"tables": None}),
        unbounded_result(),
    ],
    ids=["awkward labels", "one state", "no states", "unbounded"],
)
def test_every_kind_of_result_is_shown(result):
    assert result.plot()._repr_png_().startswith(b"\x89PNG")
    assert repr(result).startswith("With probability at least 95%")
    assert "<table>" in result._repr_html_()


def test_plot_draws_the_bounds_the_samples_and_the_goal():
    values, samples, error = sorted(
        make_result(epsilon=0.3).plot().axes, key=lambda axes: axes.get_ylabel(), reverse=True
    )
    segments = values.collections[0].get_segments()
    assert [segment[:, 1].tolist() for segment in segments] == [[-0.25, 0.25], [0.75, 1.25]]
    assert sorted(bar.get_height() for bar in samples.patches) == [10, 20, 30, 40]
    drawn = {line.get_label(): list(line.get_ydata()) for line in error.lines}
    assert drawn == {"error": [0.5, 0.25], "error asked for": [0.3, 0.3]}


def test_plot_of_many_states_never_narrows_an_interval():
    result = make_result(10_000)
    upper = result.upper.copy()
    upper[4321] = 9000
    tables = replace(result.tables, values=result.tables.values._replace(upper=upper))
    outline = replace(result, tables=tables).plot().axes[0].collections[0].get_paths()[0]
    assert len(outline) < 3000
    assert outline.contains_point((4321.5, 8999))


def test_progress_that_is_off_is_silent_and_imports_nothing_heavy():
    code = (
        "import sys\nfrom bellcert._report.progress import progress_bar\n"
        "with progress_bar(None) as show: show(1, 1.0, 0.1, 99)\n"
        "print({'rich', 'numpy'} & set(sys.modules))"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (run.stdout, run.stderr) == ("set()\n", "")


def test_progress_is_throttled_and_times_only_new_samples(monkeypatch, capsys):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=iter([0, 1, 20]).__next__))
    with progress.progress_bar(True) as show:
        show(5000, math.inf, None, None)
        show(5100, 0.9, 0.1, 9000)
        show(7000, 0.5, 0.1, 9000)
    out, err = capsys.readouterr()
    assert out == ""
    assert "5,100" not in err
    assert "±0.5 (goal ±0.1)  7,000 samples  about 0:01:30 left" in err


def test_progress_is_on_for_a_terminal(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress.progress_bar(None) as show:
        show(1234, 0.5, 0.1, 10)
    assert "1,234 samples" in terminal.getvalue()
