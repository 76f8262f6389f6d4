import csv
import io
import json
import re
from datetime import date

import openpyxl
import pytest
from typer.testing import CliRunner

from robot_arena.broker.reports.markdown import backslashed
from robot_arena.cli.main import app
from robot_arena.errors import UserError
from tests.support.stack import Stack
from tests.support.waiting import wait_for


@pytest.fixture
def labelled(tmp_path):
    def run(content, *flags):
        (path := tmp_path / "tasks").write_bytes(content)
        return CliRunner().invoke(app, ["label", str(path), *flags], catch_exceptions=False).stdout

    return run


def cells(text):
    return list(csv.reader(io.StringIO(text)))


def test_a_table_as_people_save_it(labelled):
    saved = "\ufeffOur tasks\r\n\r\nNo.;INSTRUCTION\r\n007;Open the jar\r\n;\r\n8;\r\n".encode()
    assert cells(labelled(saved)) == [
        ["No.", "INSTRUCTION", "category"],
        ["007", "Open the jar", "Open / Close"],
        ["8", "", ""],
    ]


def test_every_column_is_kept_and_none_becomes_a_formula(labelled):
    table = b"instruction,=x,=x,Category\n@wipe it,-0.5,'=1,old\nlift it,-1+1,+cmd,old\n"
    assert cells(labelled(table)) == [
        ["instruction", "'=x", "'=x", "Category"],
        ["'@wipe it", "-0.5", "'=1", "Tool Use"],
        ["lift it", "'-1+1", "'+cmd", "Pick and Place"],
    ]
    assert list(json.loads(labelled(table, "--format", "json"))[1].values())[1:3] == [
        "-1+1",
        "+cmd",
    ]


def test_cells_that_are_not_text(labelled):
    book = openpyxl.Workbook()
    book.active.append(["instruction", "day", "tries"])
    book.active.append(["fold the shirt", date(2025, 4, 1), 3])
    book.save(saved := io.BytesIO())
    (row,) = json.loads(labelled(saved.getvalue(), "--format", "json"))
    assert list(row.values())[1:] == ["2025-04-01 00:00:00", 3, "Cover / Drape / Fold"]
    nested = b'[{"instruction": "stir it", "tags": ["=a"], "score": NaN}]'
    assert cells(labelled(nested))[1] == ["stir it", '["=a"]', "nan", "Tool Use"]


def test_a_table_without_instructions(labelled):
    with pytest.raises(UserError, match="no instruction column"):
        labelled(b"chore,score\nlift it,1\n")


def test_text_stays_text_in_markdown():
    assert backslashed("- pi0_fast _a_\n![b](http://c) <i> | `d`") == (
        r"\- pi0_fast \_a\_ !\[b\](http\://c) &lt;i&gt; \| \`d\`"
    )


@pytest.mark.parametrize("backend", ["embedded"])
@pytest.mark.slow
def test_the_papers_policies_get_reports_whose_citations_resolve(stores, real_data):
    with (real_data / "comparisons.csv").open(encoding="utf-8") as file:
        names = {row["policy_a"] for row in csv.DictReader(file)}
    with Stack(stores) as stack:
        stack.run("import", real_data / "dump")

        def analyses():
            found = stack.client.http.get(f"{stack.url}/api/policy_analysis.json").json()
            total = sum(each["number_of_head_to_head_evaluations"] for each in found)
            return total == 2 * 613 and {each["policy_name"]: each for each in found}

        official = wait_for(analyses)
        assert len(names) == 7
        for name in names:
            report = stack.client.get(f"/policies/{name}/report")
            claims = [claim for section in report["sections"] for claim in section["claims"]]
            citations = [citation for claim in claims for citation in claim["citations"]]
            assert len(citations) >= 5
            for cited in citations:
                session = stack.client.get(f"/sessions/{cited['session_id']}")
                assert session["status"] == "counted" and cited["quote"] in session["feedback"]
                assert session[f"policy_{cited['side'].lower()}"] == name
            references = set(re.findall("<ref>(.*?)</ref>", official[name]["full_report"]))
            assert references == {cited["session_id"] for cited in citations}

        markdown = stack.run("report", name).stdout
        links = re.findall(r"\]\((http\S+)\)", markdown)
        assert markdown.startswith(f"# {name}\n\nNo model wrote") and len(links) == len(citations)
        assert stack.client.http.get(links[0]).status_code == 200
        table = cells(stack.run("report", name, "--format", "csv").stdout)
        assert table[1][2] == str(report["overall"]["comparisons"])
