import json
import os
import subprocess

import pytest
from typer.testing import CliRunner

from robot_arena.cli.main import app
from robot_arena.errors import UserError
from robot_arena.stats import compare
from tests.support.stack import ARENA


def arena(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def sheet(tmp_path):
    rows = [
        f"{('cups', 'door')[n % 2]},oak,S\n{('cups', 'door')[n % 2]},=elm,{'SDDD'[n % 4]}"
        for n in range(20)
    ]
    (path := tmp_path / "trials.csv").write_text("\n".join(["task,net,code", *rows]))
    return path


READ = ("--column", "policy=net", "--success", "S")


def test_the_sentence_comes_first_and_warnings_go_apart(sheet):
    run = arena("compare", sheet, *READ)
    assert run.stdout.startswith("Take oak: it is the best policy. oak scores 100% against 25%")
    assert all(f"By {each}" in run.stdout for each in ("policy", "pair", "task"))
    assert run.stderr == "warning: These codes were read as failures: 'D'.\n"


def test_a_name_is_printed_whole_in_any_locale(tmp_path):
    (file := tmp_path / "wide.csv").write_text("chêne,elm\n" + "1,0\n" * 12, encoding="utf-8")
    command = [*ARENA, "compare", file]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert printed.startswith("Take chêne: it is the best policy".encode())


def test_json_is_what_python_gives(tmp_path):
    (file := tmp_path / "wide.csv").write_text("oak,elm\n" + "1,0\n" * 12)
    flags = "--baseline elm --margin 0.05 --confidence 0.9 --budget 60 --format json"
    printed = json.loads(arena("compare", file, *flags.split()).stdout)
    assert printed == compare(file, "elm", 0.05, 0.9, 60).to_dict()
    assert printed["best"] == "oak"


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        ("--format markdown", "| oak | 20 | 100% | 81% to 100% | a |"),
        ("--format latex", r"oak & 20 & 100\% & 81\% to 100\% & a \\"),
        ("--format csv --by task", "cups,'=elm,10,0.5"),
    ],
)
def test_tables_in_other_formats(sheet, flags, text):
    assert text in arena("compare", sheet, *READ, *flags.split()).stdout


def test_a_plot_is_saved(sheet, tmp_path):
    arena("compare", sheet, *READ, "--plot", file := tmp_path / "figure.pdf")
    assert file.read_bytes().startswith(b"%PDF")
    assert b"/Type3" not in file.read_bytes()


@pytest.mark.parametrize(("threshold", "status"), [(0.1, 0), (0.3, 3), (0.9, 3)])
def test_require_makes_any_answer_but_yes_a_failure(sheet, threshold, status):
    run = arena(
        "compare", sheet, *READ, "--goal", "at_least", "--threshold", threshold, "--require"
    )
    assert run.exit_code == status and run.stdout


@pytest.mark.parametrize("form", ["table", "markdown", "latex", "csv"])
def test_every_answer_says_what_was_read_as_what(sheet, form):
    assert "policy from net" in arena("compare", sheet, *READ, "--format", form).output


def test_by_describes_a_column_and_leaves_the_test_alone(tmp_path):
    rows = [
        f"{n},{name},P{n % 12},{int(name == 'oak' or n < 9)}"
        for n in range(24)
        for name in ("oak", "elm")
    ]
    (file := tmp_path / "t.csv").write_text("\n".join(["round,policy,note,success", *rows]))
    plain, by = (
        json.loads(arena("compare", file, "--format", "json", *flags).stdout)
        for flags in ((), ("--by", "note"))
    )
    assert (by["pairs"], by["best"]) == (plain["pairs"], "oak")
    assert [line["value"] for line in by["conditions"][::2]] == [f"P{n}" for n in range(12)]
    assert "note,P10,elm,2,0" in arena("compare", file, "--by", "note", "--format", "csv").stdout


def test_a_plan_needs_no_file():
    said = arena("compare", "--plan", "--policies", 3, "--budget", 300).stdout
    assert said.startswith("With 3 policies, a budget of 300 rollouts finds a policy that leads")
    planned = json.loads(arena("compare", "--plan", "--gap", 0.2, "--format", "json").stdout)
    assert 250 < planned["budget"] < 400


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "Name a file"),
        ("--plan", "either a budget or a gap"),
        ("--plan --gap 20", "0.2 means 20 points"),
        ("x.csv --gap 0.2", "are for --plan"),
        ("x.csv --plot x.gif", "must end in"),
        ("absent.csv", "Cannot read"),
    ],
)
def test_misuse_is_one_plain_message(flags, words):
    with pytest.raises(UserError, match=words):
        arena("compare", *flags.split())


def test_rank_points_a_sheet_of_rollouts_to_compare(sheet):
    with pytest.raises(UserError, match="arena compare"):
        arena("rank", sheet)
