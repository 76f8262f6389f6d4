import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot_arena.reports.writing.checks import is_in, problems_of
from robot_arena.reports.writing.evidence import Evidence, Quote
from robot_arena.reports.writing.records import record
from tests.reports.rig import FEEDBACK

SESSION = Evidence(1, "id-1", "lift the cup", FEEDBACK, "beta", "A", "won", *[None] * 7)
QUOTES = {"s1": Quote(SESSION, "froze", FEEDBACK)}
RECORDS = {(None, None): record(1, 0, 1), ("gamma", None): record(1, 0, 1)}


def problems(text="It grasps firmly.", sessions=("s1",)):
    return list(problems_of(text, sessions, QUOTES, RECORDS))


@pytest.mark.parametrize(
    "text",
    [
        "It hovers rather than grasping, and often loses its grip.",
        "It folds towels in half but won't let go.",
        'Asked to "lift the cup", it does so at once.',
        "A cup at the edge of the field of view is missed, as is the rest of the shelf.",
        'It stalls "and DIDN\N{RIGHT SINGLE QUOTATION MARK}T retry".',
        "It ties the lace as soon as it has lost the cup.",
        "The policy a user sees doesn't stop at the cup's rim.",
    ],
)
def test_ordinary_prose_passes(text):
    assert problems(text) == []


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"sessions": ["s1", "s9"]}, "s9 is not among"),
        ({"sessions": []}, "must cite"),
        ({"sessions": ["s1", "s2", "s3", "s4"]}, "must cite"),
        ({"text": 'It "grasped the bowl".'}, "quotation marks"),
        ({"text": 'It is "able to reach it".'}, "quotation marks"),
        ({"text": 'It stalled "and didn".'}, "quotation marks"),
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
        ({"text": "It is slower than the rest."}, "compares"),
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
    assert any(reason in problem for problem in problems(**values))


@given(st.text(), st.text(), st.text())
def test_any_words_are_found_between_others(before, quote, after):
    assert is_in(quote, f"{before} {quote} {after}") == bool(quote.split())
