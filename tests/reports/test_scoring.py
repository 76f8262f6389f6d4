import json

import pytest
from typer.testing import CliRunner

from robot_arena.cli.main import app
from robot_arena.errors import UserError
from robot_arena.reports.reading.behaviours import load_behaviours
from robot_arena.reports.reading.scoring import reference
from tests.reports.model_server import failure


@pytest.fixture
def score(server, tmp_path):
    def run(feedback):
        lines = ["Session ID;Feedback", *(f"{id_};{text}" for id_, text in feedback.items())]
        (path := tmp_path / "sessions.csv").write_text("\n".join(lines))
        settings = {"ARENA_LLM_URL": server.url, "ARENA_LLM_TEXT_MODEL": "reader"}
        arguments = [str(path), "--format", "json"]
        done = CliRunner().invoke(
            app, ["score-model", *arguments], env=settings, catch_exceptions=False
        )
        return {row["behaviour"]: row for row in json.loads(done.stdout)}

    return run


def test_the_reference_uses_the_built_in_behaviours():
    mentions = set().union(*reference().values())
    assert (len(reference()), len(mentions)) == (60, 123)
    assert {name for *_, name in mentions} == set(load_behaviours().names)


def test_a_mention_is_right_only_for_its_session_side_and_behaviour(score):
    only_a = [
        id_
        for id_, mentions in reference().items()
        if {label for _, label, name in mentions if name == "froze"} == {"A"}
    ]
    feedback = dict.fromkeys(reference(), "Fine") | {only_a[0]: "A froze", only_a[1]: "B froze"}
    scores = score(feedback)
    assert scores["all"] == {
        "behaviour": "all", "reference": 123, "found": 2, "both": 1, "precision": 0.5,
        "recall": 1 / 123, "wrong_side": 1,
    }  # fmt: skip
    assert (scores["froze"]["recall"], scores["slow"]["precision"]) == (1 / 8, None)


def test_missing_sessions_and_a_refusing_endpoint_give_no_score(score, server):
    with pytest.raises(UserError, match="lacks 59 of the reference's 60"):
        score({min(reference()): "A froze"})
    server.answers["read"] = failure(401, "invalid_api_key")
    with pytest.raises(UserError, match="answered 401"):
        score(dict.fromkeys(reference(), "A froze"))
