import pytest

from robot_arena.broker.sessions import text_search
from robot_arena.core.database.tables.sessions import Session
from tests.support import rows

WRITTEN = [
    ("Put the CUP in the bowl", "A was quicker"),
    ("öffne die Tür", 'B said "no" at 50%'),
    ("把杯子放进碗里", "the cup fell"),
    ("stack_blocks AND wait", "Ölkanne NEAR(the edge)*"),
]
SOUGHT = [
    "cup", "P IN T", "ÖFFNE", "ölk", "ü", "杯子放", "杯", '"no"', '"', "50%", "%", "k_b", "_",
    "AND", "NEAR(the", ")*", "{feedback}: a", "the", "bowl A was", "xylophone",
]  # fmt: skip


def found(api, **query):
    return {row["instruction"] for row in api.operator.get("/sessions", **query)["items"]}


@pytest.mark.parametrize("rare", [0, 500], ids=["common words", "rare words"])
def test_a_search_finds_its_letters_in_any_case(api, runtime, monkeypatch, rare):
    monkeypatch.setattr(text_search, "RARE", rare)
    with runtime.database.write() as db:
        for instruction, feedback in WRITTEN:
            rows.session(db, instruction=instruction, feedback=feedback)
    for words in SOUGHT:
        in_task = {task for task, _ in WRITTEN if words.lower() in task.lower()}
        in_feedback = {task for task, said in WRITTEN if words.lower() in said.lower()}
        assert found(api, instruction=words) == in_task, words
        assert found(api, feedback=words) == in_feedback, words
        assert found(api, text=words) == in_task | in_feedback, words


def test_a_date_of_digits_alone_is_not_seconds_since_1970(api, runtime):
    with runtime.database.write() as db:
        rows.session(db)
    assert found(api, since="20990301") == set() != found(api, until="20990301")
    assert "must be like 2027-03-01" in str(api.operator.get("/sessions", 422, since="2099"))


def test_a_search_follows_the_feedback_as_it_is_written(api, runtime):
    with runtime.database.write() as db:
        session = rows.session(db, feedback="too slow")
    with runtime.database.write() as db:
        db.get_one(Session, session.id).feedback = "dropped it"
    assert found(api, feedback="dropped") == found(api, instruction="cup") == {session.instruction}
    assert found(api, feedback="slow") == set()
