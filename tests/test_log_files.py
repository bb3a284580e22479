"""Files as people save them give the same log as a clean one, or a message that names the cause."""

import gzip
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from test_log_steps import cells

import bellcert as bc
from bellcert._logs import files
from bellcert._logs.distinct import keys_of
from bellcert._numbering import Numbering

CLEAN = """\
state,action,reward,next_state,terminated
café,left,0.5,b,false
b,right,1.25,c,true
café,right,-2,b,false
café,left,1.5,b,false
"""
CELLS = {
    ("café", "left", "b"): (2, 1.0),
    ("café", "right", "b"): (1, -2.0),
    ("b", "right", "END"): (1, 1.25),
}
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def read(text, *, name="log.csv", saved_as="utf-8", **options):
        (tmp_path / name).write_bytes(text.encode(saved_as))
        return bc.read_log(tmp_path / name, **{"reward_range": (-2000, 2000)} | options)

    return read


@pytest.fixture(params=["one batch", "many batches"])
def batches(request, monkeypatch):
    if request.param == "many batches":
        monkeypatch.setattr(files, "BLOCK_CHARACTERS", 7)
        monkeypatch.setattr(files, "BATCH_ROWS", 1)


SAVED = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "quotes after spaces": CLEAN.replace(",b,", ', "b",'),
    "header in words": "State, ACTION ,Reward,Next State,Terminated\n" + BODY,
    "title": "Moves, by state,,,\n\nExported;today\n" + CLEAN,
    "Excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": f"{HEADER}\n\n" + BODY.replace("true\n", "true\n  \n,,,,\n") + "\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "flags": CLEAN.replace("true", "YES").replace("false", "0", 1).replace("false", "", 1),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 1),
    "exponent and minus sign": CLEAN.replace("0.5", "5E-1").replace("-2", "−2"),
    "a comment over two lines": CLEAN.replace("terminated", "terminated,note").replace(
        "true", 'true,"one,\ntwo"'
    ),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_text_as_people_save_it(read, batches, text):
    assert cells(read(text)) == CELLS


BROKEN = {
    "Row 3 .* 'n/a' in column 'reward', which is not a number": CLEAN.replace("1.25", "n/a"),
    "Row 3 .* has no reward": CLEAN.replace("1.25", ""),
    "Row 3 .* reward 9000.0, outside reward_range": CLEAN.replace("1.25", "9000"),
    "Row 3 .* has no action": CLEAN.replace("b,right", "b,"),
    "Row 3 .* has no state": CLEAN.replace("b,right", ",right"),
    "Row 2 .* has no next_state": CLEAN.replace("0.5,b", "0.5,"),
    "Row 3 .* 'maybe' in column 'terminated'": CLEAN.replace("true", "maybe"),
    "Row 3 .* more fields than the 5": CLEAN.replace("1.25", "1,25"),
    "Row 3 .* stray quote": CLEAN.replace(",c,", ',5" pipe,'),
    "Row 6 .* repeats the header": CLEAN + CLEAN,
    "Row 6 .* 'x' in column 'reward'": "Title\n\n" + CLEAN.replace("\nb,right,1.25", "\n\nb,r,x"),
    "no column 'terminated', but it has 'done'": CLEAN.replace("terminated", "done"),
    "no column 'state'; its columns are .'from'.*columns=": CLEAN.replace("state,a", "from,a"),
    "no column 'reward'.*rewards=": CLEAN.replace("reward", "gain"),
    "2 columns named 'reward'": CLEAN.replace("action", "reward"),
    "no rows below its header": HEADER,
    "is empty": "\n",
}


@pytest.mark.parametrize(("message", "text"), BROKEN.items(), ids=BROKEN)
def test_broken_text_names_the_cause(read, batches, message, text):
    with pytest.raises(bc.InputError, match=message):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_an_option_and_not_a_guess(read, encoding):
    with pytest.raises(bc.InputError, match="encoding="):
        read(CLEAN, saved_as=encoding)
    assert cells(read(CLEAN, saved_as=encoding, encoding=encoding)) == CELLS


def test_another_separator(read):
    assert cells(read(CLEAN.replace(",", " "), separator=" ")) == CELLS


@pytest.mark.parametrize("name", ["log.parquet", "log.xlsx"])
def test_a_file_that_is_not_what_its_name_says(read, name):
    with pytest.raises(bc.InputError, match="cannot be read as a table"):
        read(CLEAN, name=name)


def test_columns_can_be_renamed_and_ignored(read):
    text = CLEAN.replace("state,action", "From,count").replace("terminated", "done")
    log = read(text, columns={"state": "from", "action": "count", "terminated": None})
    assert cells(log)["b", "right", "c"] == (1, 1.25)
    with pytest.raises(bc.InputError, match="'From' is not one of ours"):
        read(text, columns={"From": "state"})
    with pytest.raises(bc.InputError, match="no column 'user', which columns= gives for episode"):
        read(CLEAN, columns={"episode": "user"})


def rewards_of(read, written, **options):
    rows = "".join(f"{state};{reward};0\n" for state, reward in enumerate(written))
    return read("state;reward;next_state\n" + rows, **options).tally.mean.tolist()


@pytest.mark.parametrize(
    ("written", "decimal", "meant"),
    [
        (["0,5", "1,250"], None, [0.5, 1.25]),
        (["0,125", "2"], None, [0.125, 2]),
        (["1.250", "2"], None, [1.25, 2]),
        (["1,250.5", "0.5"], None, [1250.5, 0.5]),
        (["1.250,5", "1\u00a0250"], None, [1250.5, 1250]),
        (["1,250"], ",", [1.25]),
        (["1,250"], ".", [1250]),
        (["1.250"], ",", [1250]),
    ],
)
def test_decimal_marks(read, batches, written, decimal, meant):
    assert rewards_of(read, written, decimal=decimal) == meant


@pytest.mark.parametrize("written", [["1,250"], ["0,5", "1.250"], ["0.5", "1,250"], ["0.5", "0,5"]])
def test_a_mark_in_doubt_is_never_guessed(read, batches, written):
    with pytest.raises(bc.InputError, match=r"Row \d.*decimal="):
        rewards_of(read, written)


def test_a_count_with_a_mark_needs_the_option(read):
    text = "state;next_state;reward;count\na;a;0;1.000\n"
    with pytest.raises(bc.InputError, match="decimal="):
        read(text)
    assert read(text, decimal=",").samples == 1000


def test_rewards_that_turn_fractional_late(read):
    log = read("state,reward,next_state\n" + "0,1,1\n" * 300_000 + "1,0.25,x\n")
    assert cells(log) == {("0", None, "1"): (300_000, 1.0), ("1", None, "x"): (1, 0.25)}


@pytest.mark.parametrize(
    ("written", "labels"),
    [
        (["17", "2", "-1", "0"], [-1, 0, 2, 17]),
        (["1", "2.0", "2"], [1, 2]),
        (["7", "007"], ["007", "7"]),
        (
            ["NA", "1-5", "null", "nan", "=1+1", "1.10"],
            ["1-5", "1.10", "=1+1", "NA", "nan", "null"],
        ),
    ],
)
def test_labels_stay_as_typed_unless_all_are_integers(read, written, labels):
    log = read("state,reward,next_state\n" + "".join(f"{s},0,{s}\n" for s in written))
    assert log.states == labels


def test_labels_that_look_alike_are_pointed_out(read):
    assert "'Left' and 'left' look alike" in read(CLEAN.replace("left", "Left", 1)).notes[0]


def order_by(read, times, **options):
    """The positions of `times` from the earliest to the latest."""
    rows = "".join(f"{time};{state};0\n" for state, time in enumerate(times))
    steps = cells(read("time;state;reward\n" + rows, ends="censored", **options))
    following = {state: entered for state, _, entered in steps}
    order = list(following.keys() - following.values())
    while order[-1] in following:
        order.append(following[order[-1]])
    return order


@pytest.mark.parametrize(
    ("times", "time_format"),
    [
        (["10", "9", "100"], None),
        (["0,5", "0,25", "1"], None),
        (["1700000000000000002", "1700000000000000001", "1700000000000000003"], None),
        (["2024-02-01", "2024-01-02", "2024-02-01 00:00:00.5"], None),
        (["2024/02/01", "2024/01/02", "2025/01/01"], None),
        (["2024-01-01T10:00:00Z", "2024-01-01T11:00:00+02:00", "2024-01-01T09:00:00-05:00"], None),
        (["01-02-2024", "02-01-2024", "01-01-2025"], "%d-%m-%Y"),
        (["1/2/2024 1:00 PM", "1/2/2024 2:00 AM", "2/1/2024 1:00 AM"], "%m/%d/%Y %I:%M %p"),
        (["Feb 2024", "Dec 2023", "Apr 2024"], "%b %Y"),
        (["10:00:00.5", "10:00:00.25", "10:00:01.1"], "%H:%M:%S.%f"),
    ],
)
def test_times(read, batches, times, time_format):
    assert order_by(read, times, time_format=time_format) == [1, 0, 2]


@pytest.mark.parametrize(
    ("times", "time_format", "message"),
    [
        (
            ["01/02/2024"],
            None,
            "Row 2 .*time_format='%d/%m/%Y' if the day.*'%m/%d/%Y' if the month",
        ),
        (["2024-01-01", "01-02-03"], None, "Row 3 .*time_format='%d-%m-%y'"),
        (["2024-01-01", "Monday"], None, "Row 3 .*'Monday'.*time_format="),
        (["01-02-2024", "01-13-2024"], "%d-%m-%Y", "Row 3 .*does not fit time_format="),
        (["01-02-2024", "01-02-24"], "%d-%m-%Y", "Row 3 .*does not fit time_format="),
        (["1", ""], None, "Row 3 .*needs a time"),
    ],
)
def test_times_in_doubt(read, times, time_format, message):
    with pytest.raises(bc.InputError, match=message):
        order_by(read, times, time_format=time_format)


def test_a_missing_state_in_a_lone_sequence_is_not_a_blank_row(read):
    with pytest.raises(bc.InputError, match=r"Row 3 .* has no state"):
        read("gauge,state\n1,dry\n2,\n3,wet\n", rewards={"wet": 1}, ends="censored")


def test_frames_and_binary_files(tmp_path, batches):
    frame = pl.read_csv(CLEAN.encode())
    frame.write_parquet(tmp_path / "log [1].PARQUET")
    frame.write_excel(tmp_path / "log.xlsx")
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    enums = {"state": pl.Enum(["b", "café"]), "next_state": pl.Enum(["c", "b"])}
    for data in (
        frame,
        frame.lazy(),
        frame.cast(enums | {"action": pl.Categorical, "terminated": pl.Int8}),
        frame.to_pandas(),
        frame.to_pandas().astype({"state": "category"}).set_index("action"),
        tmp_path / "log [1].PARQUET",
        str(tmp_path / "log.xlsx"),
        tmp_path / "log.csv.gz",
    ):
        assert cells(bc.read_log(data, reward_range=(-2, 2))) == CELLS


def test_labels_in_frames_keep_their_types():
    def states(state, next_state):
        frame = {"state": state, "next_state": next_state, "terminated": [False, True]}
        return bc.read_log(pd.DataFrame(frame), rewards={}).states

    assert states(["1", "0"], ["0", None]) == ["0", "1"]
    assert states([(0, "a"), (2, True)], [(2, True), None]) == [(0, "a"), (2, True)]
    assert states([0.5, 10.0], [2.0, np.nan]) == [0.5, 2.0, 10.0]
    assert repr(states([1, 0], [0, np.nan])) == "[0, 1]"
    with pytest.raises(bc.InputError, match="mixes types"):
        states([1, "a"], [1, 1])


def test_a_column_of_the_wrong_type():
    frame = pl.DataFrame({"state": [0], "next_state": [0], "reward": [[1.0, 2.0]]})
    with pytest.raises(bc.InputError, match="Column 'reward' of the frame holds List"):
        bc.read_log(frame, reward_range=(0, 1))


def test_a_workbook_with_a_title_and_several_sheets(tmp_path):
    path = tmp_path / "log.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        book.add_worksheet("About").write(0, 0, "Nothing to see")
        for name, reward in (("May", 1.25e-12), ("June", "n/a")):
            sheet = book.add_worksheet(name)
            sheet.write(1, 1, "Visits")
            sheet.write_row(3, 1, ["Time", "State", "Reward"])
            sheet.write_row(4, 1, [datetime(2024, 2, 1), "007", 1 / 3])
            sheet.write_row(6, 1, [datetime(2024, 1, 2), 7, reward])
    options = {"reward_range": (0, 1), "ends": "terminal"}
    assert cells(bc.read_log(path, sheet="May", **options)) == {
        ("7", None, "007"): (1, 1.25e-12),
        ("007", None, "END"): (1, 1 / 3),
    }
    with pytest.raises(bc.InputError, match=r"\['May', 'June'\]; choose one with sheet="):
        bc.read_log(path, **options)
    with pytest.raises(bc.InputError, match=r"Row 7 .* 'n/a'"):
        bc.read_log(path, sheet="June", **options)


def test_a_small_table_as_text(tmp_path):
    (tmp_path / "policy.csv").write_text("My policy\n State ;Action\n007; left \n;\n1;\n")
    table = files.read_text_table(tmp_path / "policy.csv")
    assert table.to_dict(as_series=False) == {"state": ["007", "1"], "action": ["left", None]}


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(st.integers(1, 20_000), st.sampled_from([1, -7, 1 << 32]), st.booleans())
def test_distinct_values_get_distinct_numbers_across_batches(size, stride, as_text):
    values = pl.Series(np.random.default_rng(size).integers(size, size=2 * size) * stride)
    values = values.cast(pl.String) if as_text else values
    numbering = Numbering()
    numbers = np.concatenate(
        [numbering(keys_of(half))[0] for half in (values[:size], values[size:])]
    )
    assert values.unique(maintain_order=True).gather(numbers).equals(values)


@pytest.mark.parametrize("name", ["created_at", "event_time", "EventDate", "DAY", "is_done"])
def test_a_column_that_may_change_the_answer_must_be_settled(read, name):
    with pytest.raises(bc.InputError, match=f"but it has '{name}'"):
        read(f"episode,state,{name}\n1,b,1\n1,a,0\n", rewards={"b": 1}, ends="terminal")


def test_unused_columns_are_named_with_what_is_assumed_instead(read):
    text, options = "episode,state,wave\n1,b,1\n1,a,0\n", {"rewards": {}, "ends": "terminal"}
    (note,) = read(text, **options).notes
    assert "['wave'] are not used" in note
    assert "the order of the file" in note
    assert read(text, columns={"time": "wave"}, **options).notes == ()


def test_a_folder_of_parquet_files_is_one_log(tmp_path):
    for part in range(3):
        pl.read_csv(CLEAN.encode()).write_parquet(tmp_path / f"{part}.parquet")
    assert bc.read_log(tmp_path, reward_range=(-2, 2)).samples == 12
