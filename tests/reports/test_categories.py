import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot_arena.reports.data_files import DataFileError
from robot_arena.reports.labelling.categories import load_categories

by_wording = load_categories().by_wording


@pytest.mark.parametrize(
    ("instruction", "category"),
    [
        ("Set the lemon on the saucer.", "Pick and Place"),
        ("put the open jar close to the folded towel", "Pick and Place"),
        ("Don't touch the fork; lift the sponge and nothing else", "Pick and Place"),
        ("drop the sock in the drawer, then shut it", "Pick and Place"),
        ("stack the red brick on the green brick", "Pick and Place"),
        ("stack the saucers on the tray", "Group / Organize / Stack"),
        ("Could you please GENTLY open the microwave?", "Open / Close"),
        ("push the top drawer in", "Open / Close"),
        ("push the can towards the drawer", "Move / Slide"),
        ("grab the rag and wipe the counter", "Tool Use"),
        ("use the ruler to push the coin", "Tool Use"),
        ("tip the bottle over", "Knock Over / Topple"),
        ("lay the towel over the pot", "Cover / Drape / Fold"),
        ("sort the pens by colour", "Sorting / Classification"),
        ("point at the tallest bottle", "Find / Search"),
        ("press the red button", "Object Manipulation"),
        ("Don\N{RIGHT SINGLE QUOTATION MARK}t do anything!", "Minimal or No Action"),
        ("stay still", "Minimal or No Action"),
        ("???", "Pick and Place"),
    ],
)
def test_the_job_decides(instruction, category):
    assert by_wording(instruction) == category


@given(st.text())
def test_any_text_has_a_category(text):
    assert by_wording(text) in load_categories().names


def test_agreement_with_the_papers_model(real_data):
    with (real_data / "task_categories.csv").open(encoding="utf-8") as file:
        labelled = list(csv.DictReader(file))
    assert {row["category"] for row in labelled} == set(load_categories().names)
    agreed = sum(by_wording(row["instruction"]) == row["category"] for row in labelled)
    assert agreed / len(labelled) >= 0.85


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{default: B, categories: [{name: A, meaning: a}]}", "'B', is not one of"),
        ("{default: A, categories: [{name: A, meaning: a}, {name: A, meaning: b}]}", "same name"),
        ("{default: A, categories: [{name: A, meaning: a, patterns: ['(']}]}", "0: must be a"),
        ("{default: A, categories: [{name: A, meaning: a, pattern: [x]}]}", "pattern: is not a"),
        ("default: [", "not valid YAML"),
        ("#" * 2**21, "over the limit"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_faulty_file_names_the_cause(tmp_path, content, cause):
    (path := tmp_path / "own.yaml").write_text(content)
    with pytest.raises(DataFileError, match=cause):
        load_categories(path)
