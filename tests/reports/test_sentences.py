import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot_arena.reports.reading.sentences import LONGEST_SENTENCE, split_sentences, without_labels


def subjects(feedback, labels="AB"):
    return [("".join(each.labels), each.text) for each in split_sentences(feedback, labels)]


@pytest.mark.parametrize(
    "expected",
    [
        [("A", "A stalled."), ("B", "policy b went on.")],
        [("B", "Policy B slipped"), ("A", "while the policy A held on.")],
        [("A", "A was quicker than B"), ("B", "but B was gentler.")],
        [("AB", "A and B stalled at 0.5 m.")],
        [("AB", "However, both did well"), ("A", "and A was neat.")],
        [("B", "However, B gripped both handles."), ("B", "Then it let go.")],
        [("B", "B got there."), ("B", "A little slow."), ("AB", "The other one fell.")],
        [("AB", "Nothing moved.")],
        [("AB", "The USB-A plug stayed out.")],
    ],
    ids=lambda expected: expected[0][1],
)
def test_each_sentence_is_about_those_it_names_or_goes_on_about(expected):
    assert subjects(" ".join(text for _, text in expected)) == expected


def test_notes_on_a_round_of_many():
    notes = "C:\r\n- missed\r\n- slow\r\nA, D and I think B: fine\nAll policies shook"
    assert subjects(notes, "ABCDEFGHI") == [
        ("C", "- missed"),
        ("C", "- slow"),
        ("ABD", "A, D and I think B: fine"),
        ("ABCDEFGHI", "All policies shook"),
    ]


def test_text_without_spaces_is_read():
    assert subjects("A没有动。B拿起了杯子。") == [("A", "A没有动。"), ("B", "B拿起了杯子。")]


def test_a_long_sentence_is_cut_between_words():
    words = ["ann@example.org"] * 100
    parts = [text for _, text in subjects(" ".join(words))]
    assert " ".join(parts).split() == words and max(map(len, parts)) <= LONGEST_SENTENCE


@given(st.lists(st.sampled_from(["A", "B", "and", "but", "both", " ", ", ", ". ", "\n", "é"])))
def test_a_sentence_is_always_the_evaluators_own_words(parts):
    feedback = " ".join(parts)
    for each in split_sentences(feedback, "AB"):
        assert each.text in feedback and each.labels in (("A",), ("B",), ("A", "B"))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Policy B's grip was firmer than A", "its grip was firmer"),
        ("B hit the cup that the policy A left", "it hit the cup that the other policy left"),
        ("Both policy A and policy B froze", "it froze"),
        ("so the policy b fell, as both policies do", "so it fell, as it do"),
    ],
)
def test_a_writer_never_has_to_track_the_letters(text, shown):
    assert without_labels(text, "B") == shown
