import csv
import json

import numpy as np
import pytest
from typer.testing import CliRunner

from benchmarks.manipulation_arenas import Arena, exported
from robot_arena.cli.main import app
from robot_arena.errors import UserError

NAME = "=Lab [red]\x1b[2J"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rows = exported(Arena(labs=4).draw(np.random.default_rng(0)))
    idle = rows[:100].assign(organization=NAME, evaluator="idle", status="expired")
    path = tmp_path_factory.mktemp("audit") / "sessions.csv"
    path.write_text(rows.to_csv(index=False) + idle.to_csv(index=False, header=False))
    return str(path)


def test_json(table):
    report = json.loads(CliRunner().invoke(app, ["audit", table, "--format", "json"]).stdout)
    (finding,) = report["findings"]
    assert finding.pop("p_value") < 0.001
    assert "finished 0 of the 100 sessions" in finding.pop("message")
    assert finding == {
        "kind": "low-completion",
        "organization": NAME,
        "evaluator": "idle",
        "policy": None,
    }
    assert len(report["without_organization"]) == 4


def test_names_stay_text_in_a_terminal_and_a_spreadsheet(table):
    shown = CliRunner().invoke(app, ["audit", table], color=True).stdout
    assert "low-completion: =Lab [red]" in shown and "\x1b[2J" not in shown
    lines = (
        CliRunner().invoke(app, ["audit", table, "--format", "csv"], color=True).stdout.splitlines()
    )
    assert next(csv.DictReader(lines))["organization"] == f"'{NAME}"


def test_a_bad_table_is_one_message_and_an_option_settles_it(tmp_path):
    path = tmp_path / "votes.csv"
    path.write_text("policy_a,policy_b,preference\nant,bee,0\n")
    error = CliRunner().invoke(app, ["audit", str(path)]).exception
    assert isinstance(error, UserError) and "Row 2" in str(error)
    result = CliRunner().invoke(app, ["audit", str(path), "--preference-codes", "0,1"])
    assert "none" in result.stdout and "none could be checked" in result.stderr
