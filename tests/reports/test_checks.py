import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot_arena.reports.writing.checks import Checker, Draft, Rejected, passage
from robot_arena.reports.writing.evidence import Evidence
from robot_arena.reports.writing.records import record
from tests.reports.rig import FEEDBACK


def session(number, opponent, category):
    shown = ("lift the cup", FEEDBACK, opponent, "A", "won", None, None, category)
    return Evidence(number, f"id-{number}", *shown, *[None] * 5)


CHECKER = Checker(
    sessions={"s1": session(1, "beta", "Tool Use"), "s2": session(2, "gamma", "Open / Close")},
    records={
        (None, None): record(11, 0, 1),
        ("beta", None): record(10, 0, 0),
        ("gamma", None): record(1, 0, 1),
        (None, "Tool Use"): record(10, 0, 0),
    },
)


def check(text="It grasps firmly.", sessions=("s1",), quote=None, **values):
    citations = [{"session": session, "quote": quote} for session in sessions]
    values = {"section": "strengths", "comparison": None} | values
    return CHECKER.check(Draft(text=text, citations=citations, **values))


def versus(opponent, standing, category=None):
    return {"comparison": {"opponent": opponent, "category": category, "standing": standing}}


def test_a_sound_claim_keeps_the_evaluators_spelling():
    quote = "and DIDN\N{RIGHT SINGLE QUOTATION MARK}T\n retry"
    finding = check(quote=quote, **versus("beta", "better"))
    assert finding.quotes == {1: "and didn't retry"}
    assert finding.comparison.opponent == "beta"


@pytest.mark.parametrize(
    "text",
    [
        "It hovers rather than grasping, and often loses its grip.",
        "It folds towels in half but won't let go.",
        'Asked to "lift the cup", it does so at once.',
        "A cup at the edge of the field of view is missed, as is the rest of the shelf.",
        "It ties the lace as soon as it has lost the cup.",
        "The policy a user sees doesn't stop at the cup's rim.",
    ],
)
def test_ordinary_prose_passes(text):
    assert check(text).text == text


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"sessions": ["s1", "s9"]}, "s9 is not among"),
        ({"sessions": []}, "must cite"),
        ({"quote": "grasped the bowl"}, "not in the feedback"),
        ({"quote": "able to reach it"}, "not in the feedback"),
        ({"quote": "and didn"}, "not in the feedback"),
        ({"quote": "lift the cup"}, "not in the feedback"),
        (versus("beta", "worse"), "standing better, not worse"),
        (versus("gamma", "equal") | {"sessions": ["s2"]}, "standing unclear, not equal"),
        (versus("omega", "better"), "no record"),
        (versus("", "better"), "no record"),
        (versus(None, "better", "Juggling"), "no record"),
        (versus("beta", "better") | {"sessions": ["s2"]}, "another opponent"),
        (versus(None, "better", "Tool Use") | {"sessions": ["s2"]}, "another category"),
        ({"section": "comparison"}, "needs a comparison"),
        ({"section": "wins"}, "no such section"),
        ({"text": "It succeeds 90% of the time."}, "number"),
        ({"text": "It succeeds nine times in ten."}, "number"),
        ({"text": "It fails in most sessions."}, "number"),
        ({"text": "It fails in most of these evaluations."}, "number"),
        ({"text": "It usually loses."}, "compares"),
        ({"text": "It is the top performer."}, "compares"),
        ({"text": "It is as good as any."}, "compares"),
        ({"text": "It falls behind."}, "compares"),
        ({"text": "It matches the other models."}, "compares"),
        ({"text": "It is the most reliable model tested."}, "compares"),
        ({"text": "It has the highest success rate."}, "compares"),
        ({"text": "Evaluators prefer it."}, "compares"),
        ({"text": "It grasps firmly while B stalls."}, "letter"),
        ({"text": "It outperforms the rest."}, "compares"),
        ({"text": "It is slower than the rest.", **versus(None, "better")}, "compares"),
        ({"text": "It is bet\N{ZERO WIDTH SPACE}ter."}, "printable"),
        ({"text": "It leaves Gamma standing."}, "names another policy"),
        ({"text": "Policy B hesitates."}, "letter"),
        ({"text": "It is <b>firm</b>."}, "markup"),
        ({"text": "See [this](there)."}, "markup"),
        ({"text": "Evaluators call it \u201cflawless\u201d."}, "quotation marks"),
        ({"text": "Evaluators call it 'flawless'."}, "quotation marks"),
        ({"text": "so " * 200}, "from 1 to 400"),
    ],
)
def test_what_is_rejected(values, reason):
    with pytest.raises(Rejected, match=reason):
        check(**values)


@given(st.text(), st.text(), st.text())
def test_a_passage_is_always_the_sources_own(before, quote, after):
    source = f"{before} {quote} {after}"
    found = passage(quote, source)
    assert found in source if quote.split() else found is None
