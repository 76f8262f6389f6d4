import csv
import gzip
import io
import json
import zipfile
from datetime import UTC, datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot_arena.sheets import ReadOptions, TableError, limits
from robot_arena.sheets.comparisons import read_comparisons, read_sessions
from robot_arena.sheets.dates import read_dates
from robot_arena.sheets.files import read_grid
from robot_arena.sheets.labelling import with_categories
from robot_arena.wire.spreadsheet import as_text_cell

HEADER = ["policy_a", "policy_b", "preference", "progress_a", "progress_b"]
ROWS = [["ant", "bee", "A", 0.8, 0.25], ["bee", "cat", "TIE", 0.5, None], ["cat", "ant", "B", 0, 1]]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
CLEAN = ",".join(HEADER) + "\nant,bee,A,0.8,0.25\nbee,cat,TIE,0.5,\ncat,ant,B,0,1\n"
PAIR = {"policy_a": ["ant", "bee"], "policy_b": ["bee", "ant"], "preference": ["A", "B"]}


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def parse_dates(cells, options=None):
    return read_dates(
        read_grid({"row": range(len(cells)), "when": cells}, {"when": ()})["when"],
        options or ReadOptions(),
    )


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def assert_is_the_clean_table(rows):
    assert rows.policies == ("ant", "bee", "cat")
    assert [rows.a.tolist(), rows.b.tolist()] == [[0, 1, 2], [1, 2, 0]]
    assert rows.outcome.tolist() == [1, 0, -1]
    np.testing.assert_allclose(
        [rows.progress_a, rows.progress_b], [[0.8, 0.5, 0], [0.25, np.nan, 1]]
    )


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "byte order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Results; week 3, all labs, both arms, final, checked, signed\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n , ,,,\n"),
    "stray spaces": CLEAN.replace(",", " ,\N{NO-BREAK SPACE}"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "header spelling": CLEAN.replace("policy_", "Policy ").replace("preference", "PREFERENCE"),
    "header repeated": CLEAN.replace("cat,ant", ",".join(HEADER) + "\ncat,ant"),
    "value spelling": CLEAN.replace("TIE", "tie")
    .replace("cat,ant", "cat,ANT")
    .replace(",A,", ",a,"),
    "full stop and full width": CLEAN.replace("cat,ant,B", "cat.,\uff41nt,\uff22"),
    "percent signs": CLEAN.replace("0.8", "80%").replace("0.25", "25 %"),
    "percent header": CLEAN.replace("ss_a", "ss_a (%)").replace("0.8", "80").replace("0.5", "50"),
    "percent header over fractions": CLEAN.replace("ss_a", "ss_a (%)"),
    "out of five": CLEAN.replace("0.8", "4/5"),
    "missing as n/a": CLEAN.replace("0.5,", "0.5,N/A"),
    "winner by name": CLEAN.replace(",A,", ",ant,").replace(",B,", ",Ant,"),
    "chat arena": CLEAN.replace("policy", "model")
    .replace("preference", "winner")
    .replace(",A,", ",model_a,")
    .replace(",B,", ",model_b,")
    .replace("TIE", "tie (bothbad)"),
    "JSON": json.dumps(RECORDS, indent=1),
    "JSON under a key": json.dumps({"count": 3, "rows": RECORDS}),
    "JSON columns": json.dumps({key: [row[key] for row in RECORDS] for key in HEADER}),
    "JSON as pandas saves it": pd.DataFrame(RECORDS).to_json(),
    "group names above the header": "Policies,Policies,Result,Scores,Scores\n" + CLEAN,
    "JSON Lines": "\n\n".join(map(json.dumps, RECORDS)),
    "xlsx": workbook(notes=[["Read me"]], results=[["Week 3"], [], HEADER, *ROWS]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_in_any_form_reads_as_the_clean_one(saved, form):
    assert_is_the_clean_table(read_comparisons(saved(FORMS[form])))


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.astype(object),
        lambda frame: frame.astype("category"),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.reindex([0, 7, 1, 2]),
        lambda frame: frame.to_dict("list"),
        lambda frame: {name: np.array(list(column)) for name, column in frame.items()},
    ],
)
def test_frames_and_dicts_read_as_the_clean_file(convert):
    assert_is_the_clean_table(read_comparisons(convert(pd.DataFrame(RECORDS))))


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (
            CLEAN.replace("0.8", "80")
            .replace("0.25", "25")
            .replace("0.5", "50")
            .replace(",1", ",100"),
            "Row 2: progress_a '80' .*--progress-scale",
            ReadOptions(progress_scale=100),
        ),
        (
            CLEAN.replace(",A,", ",1.0,").replace(",B,", ",0,").replace("TIE", "0.5"),
            "Row 2: preference '1.0' .*--preference-codes",
            ReadOptions(preference_codes="1,0,.5"),
        ),
        (CLEAN.encode("utf-16"), "--encoding", ReadOptions(encoding="utf-16")),
        (
            workbook(old=[HEADER, ROWS[0]], new=[HEADER, *ROWS]),
            "'old', 'new' with --sheet",
            ReadOptions(sheet="NEW"),
        ),
    ],
    ids=["scale", "codes", "encoding", "sheet"],
)
def test_an_ambiguity_names_the_option_that_settles_it(saved, content, message, options):
    with pytest.raises(TableError, match=message):
        read_comparisons(saved(content))
    assert_is_the_clean_table(read_comparisons(saved(content), options))


REFUSED = {
    "is empty": "",
    "no rows below its header": ",".join(HEADER),
    "no preference column. Its columns are 'Model A', 'Policy B', 'Pick'": "Model A,Policy B,Pick",
    "Row 2: Model B is empty": "Model A,Model B,Winner\nant,,A",
    "Row 2: A progress 'most'": 'model_a,model_b,winner,"A\nprogress"\nant,bee,A,most',
    "Row 2: Date 'soon' is not a date": "model_a,model_b,winner,Date\nant,bee,A,soon",
    "table has more than one policy_a": json.dumps([RECORDS[0] | {"Policy A": "ant"}]),
    "more than one policy_a column: 'policy_a', 'Policy A'": CLEAN.replace(
        "progress_b", "Policy A"
    ),
    "Row 5: policy_a 'ant' is compared with itself": "Title\n"
    + CLEAN.replace("cat,ant", "ant,ant"),
    "Row 3: policy_b is empty": CLEAN.replace("bee,cat", "bee,"),
    "Row 3: preference is empty": CLEAN.replace("TIE", ""),
    "Row 2: preference 'cat' is not A, B, TIE, 'ant' or 'bee'": CLEAN.replace(",A,", ",cat,"),
    "Row 2: progress_a '-0.8' is not between 0 and 1": CLEAN.replace("0.8", "-0.8"),
    "Row 2: progress_a 'inf' is not a number": CLEAN.replace("0.8", "inf"),
    "Row 2 has 7 cells": CLEAN.replace(".", ","),
    "Row 3 cannot be split": CLEAN.replace("TIE", '"TIE'),
    "damaged gzip": gzip.compress(CLEAN.encode())[:-12],
    "not a readable xlsx": FORMS["xlsx"][:300],
    r"not valid JSON.*line 2": json.dumps(RECORDS[0]) + "\n{oops}",
    "Row 2 of table is not a JSON object": json.dumps([RECORDS[0], 3]),
    "Row 1: policy_a holds a list": json.dumps([RECORDS[0] | {"policy_a": ["ant"]}]),
    "Row 1 looks like data but is above the header in row 4": "\n".join(
        [*CLEAN.splitlines()[1:], CLEAN]
    ),
    "Row 6 has one cell, '```'": f"```csv\n{CLEAN}```",
    r"line 1: .*, near '.*1},]'": json.dumps(RECORDS)[:-1] + ",]",
    "zero byte in line 3": CLEAN.replace("TIE", "TIE\0"),
    "half of a Unicode character": json.dumps([RECORDS[0] | {"policy_a": "\ud800"}]),
    "Row 2: policy_a .* is over the limit of 1,000": CLEAN.replace("ant,bee", "a" * 1001 + ",bee"),
    r"Row 2: progress_a \(cell D2\) holds a formula with no saved result": workbook(
        results=[HEADER, ["ant", "bee", "A", "=4/5", 0]]
    ),
    "nests too deeply": '{"a":' * 100_000,
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_files_are_refused_with_the_row_and_the_cause(saved, message):
    with pytest.raises(TableError, match=message):
        read_comparisons(saved(REFUSED[message]))


@pytest.mark.parametrize(
    ("limit", "value"), [("bytes", 60), ("rows", 2), ("columns", 4), ("cells", 12)]
)
@pytest.mark.parametrize("form", ["gzip", "xlsx", "JSON"])
def test_limits(saved, monkeypatch, limit, value, form):
    monkeypatch.setitem(limits.LIMITS, limit, value)
    with pytest.raises(TableError, match="over the limit"):
        read_comparisons(saved(FORMS[form]))


def with_sheet_rows(xml):
    with zipfile.ZipFile(io.BytesIO(workbook(results=[HEADER, *ROWS]))) as source:
        parts = {name: source.read(name) for name in source.namelist()}
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(b"</sheetData>", xml + b"</sheetData>"))
    return content.getvalue()


BOMBS = {
    "5,000,000 rows": lambda: gzip.compress(CLEAN.encode() + b"\n" * 6_000_000),
    "50,000,000 cells": lambda: gzip.compress(CLEAN.encode() + b"," * 50_000_000, 1),
    "10,000,000 brackets": lambda: gzip.compress(b"[" + b"{}," * 11_000_000, 1),
    "100 times its size": lambda: with_sheet_rows(b"<row/>" * 2_000_000),
    "Row 5 is over .* columns": lambda: with_sheet_rows(b'<row><c r="XFD5"><v>1</v></c></row>'),
}


@pytest.mark.parametrize("message", BOMBS)
def test_small_files_that_unpack_to_huge_ones_are_refused(saved, message):
    with pytest.raises(TableError, match=message):
        read_comparisons(saved(BOMBS[message]()))


def test_formatting_and_formulas_outside_the_columns_in_use_do_no_harm(saved):
    assert_is_the_clean_table(read_comparisons(saved(with_sheet_rows(b'<row><c r="XFD5"/></row>'))))
    rows = [[*HEADER, "lead"], *([*row, "=D2-E2"] for row in ROWS)]
    assert_is_the_clean_table(read_comparisons(saved(workbook(results=rows))))


def test_columns_of_unequal_length_are_refused():
    with pytest.raises(TableError, match="differ in length"):
        read_comparisons(PAIR | {"preference": ["A"]})


def test_names_that_look_like_something_else_stay_names(saved):
    names = ["NA", "null", "1.0", "007", "7", "=cmd()", "'=quoted", "-dash", "'tis"]
    rows = [[as_text_cell(name), "base", "A"] for name in names]
    csv.writer(text := io.StringIO()).writerows([HEADER[:3], *rows])
    read = read_comparisons(saved(text.getvalue()))
    assert [read.policies[index] for index in read.a] == names


def test_policies_called_a_and_b():
    table = {"policy_a": ["B", "C"], "policy_b": ["A", "A"]}
    assert read_comparisons(table | {"preference": ["A", "A"]}).outcome.tolist() == [1, 1]
    assert read_comparisons(table | {"winner": ["A", "C"]}).outcome.tolist() == [-1, 1]
    with pytest.raises(TableError, match="side or a policy's name"):
        read_comparisons(table | {"winner": ["A", "A"]})


def test_uncounted_rows_may_be_partial_and_are_reported(saved):
    lines = [
        ",".join([*HEADER, "status"]),
        "ant,bee,A,,0,counted",
        "ant,cat,,0.4,,Policy Failed",
        "dog,,,,,expired",
    ]
    path = saved("\n".join(lines))
    rows = read_comparisons(path)
    assert (len(rows), rows.policies) == (1, ("ant", "bee"))
    assert "2 of 3 rows" in rows.warnings[0] and "1 expired, 1 policy-failed" in rows.warnings[0]
    assert read_sessions(path).having("policy-failed").tolist() == [False, True, False]


def test_a_repeated_session_is_counted_with_a_warning():
    rows = read_comparisons(PAIR | {"session_id": ["x", "x"]})
    assert len(rows) == 2 and "Rows 1 and 2" in rows.warnings[0]


def test_select_keeps_only_the_names_in_use():
    table = pd.DataFrame(RECORDS).assign(organization=["North", None, "South"])
    rows = read_comparisons(table).select([False, True, True]).select([0])
    assert (rows.policies, rows.a[0], rows.b[0]) == (("bee", "cat"), 0, 1)
    assert (rows.organizations, rows.organization[0]) == ((), -1)


@pytest.mark.parametrize(
    "written",
    [
        "2025-04-15T18:21:00Z",
        "2025-04-15 20:21:00+02:00",
        "2025-04-15 20:21 UTC+2",
        "15/04/2025 18:21",
        "4/15/25 6:21 PM",
        "15.04.2025 18:21:00",
        "2025/04/15 18:21",
        "April 15, 2025 18:21",
        "Tue, 15 Apr 2025 18:21:00 GMT",
        "1744741260",
        1744741260000,
        45762.764583333,
        datetime(2025, 4, 15, 18, 21, tzinfo=UTC),
    ],
)
def test_dates(written):
    times = parse_dates(pd.Series([written, None], name="when"))
    assert times[0] == np.datetime64("2025-04-15T18:21") and np.isnat(times[1])


def test_the_order_of_day_and_month_comes_from_the_column_or_the_option():
    february = np.datetime64("2025-02-01")
    assert parse_dates(pd.Series(["01/02/2025", "15/02/2025"]))[0] == february
    assert parse_dates(pd.Series(["02/01/2025"]), ReadOptions(date_order="mdy"))[0] == february
    with pytest.raises(TableError, match="--date-order"):
        parse_dates(pd.Series(["01/02/2025"]))


@pytest.mark.parametrize(
    "dates", [["April"], ["12"], ["15/02/2025", "02/15/2025"], ["1 May 2025 9:00 CST"]]
)
def test_dates_are_not_guessed(dates):
    with pytest.raises(TableError):
        parse_dates(pd.Series(dates))


def test_a_frame_keeps_its_rows_and_headers_for_writing_back(saved):
    path = saved("Tasks\n\n Instruction ;My note;Score\nstack; 007;50%\n")
    assert read_grid(path, {"instruction": ()}).rows.tolist() == [4]
    headers, rows, _ = with_categories(path, str.upper, ReadOptions())
    assert headers == ["Instruction ", "My note", "Score", "category"]
    assert rows == [("stack", "007", "50%", "STACK")]


@pytest.mark.parametrize("copied", [False, True])
def test_long_columns_are_numbered_correctly(copied):
    index = np.random.default_rng(0).integers(50, size=30_000)
    index[-1] = 50  # a name that first appears late
    names = np.array([f"p{number:02}" for number in range(51)], dtype=object)[index].tolist()
    names = [name.upper().lower() for name in names] if copied else names
    table = {"policy_a": names, "policy_b": ["z"] * len(names), "preference": ["A"] * len(names)}
    np.testing.assert_array_equal(read_comparisons(table).a, index)


@given(st.integers(0, len(CLEAN)), st.text(alphabet='",;\t\n\r{}[]%.-e0A \0', max_size=6))
def test_a_damaged_file_loses_no_row_silently(tmp_path_factory, place, damage):
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes((CLEAN[:place] + damage + CLEAN[place:]).encode())
    try:
        assert len(read_comparisons(path)) >= 3
    except TableError as error:
        assert "\n" not in str(error)


def test_the_papers_table(real_data):
    rows = read_comparisons(real_data / "comparisons.csv")
    assert np.bincount(rows.outcome + 1).tolist() == [274, 95, 243]
    assert (len(rows.policies), len(rows.organizations), rows.warnings) == (7, 7, ())
