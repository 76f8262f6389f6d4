import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from robot_arena.reports.tasks import follow_settings
from robot_arena.reports.writing.records import record
from tests.reports.rig import FEEDBACK, Rig, cited_in, claims_in
from tests.support import rows

embedded = pytest.mark.parametrize("backend", ["embedded"])


@given(st.integers(0, 300), st.integers(1, 300))
def test_the_interval_is_wilsons(wins, losses):
    found, mirrored = record(wins, 0, losses), record(losses, 0, wins)
    expected = binomtest(wins, wins + losses).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-6)
    assert (found.standing == "better") == (mirrored.standing == "worse")


@pytest.mark.parametrize(
    ("counts", "standing"),
    [
        ((9, 0, 1), "better"),
        ((1, 2, 12), "worse"),
        ((3, 0, 0), "unclear"),
        ((1, 0, 1), "unclear"),
        ((20, 10, 21), "equal"),
        ((0, 0, 0), "unclear"),
    ],
)
def test_few_sessions_show_nothing_not_even_equality(counts, standing):
    assert record(*counts).standing == standing


def test_the_record_and_the_clearest_sessions(plain):
    plain.add(6, progress_a=0.6, progress_b=0.5)
    (clearest,) = plain.add(a="gamma", b="alpha", preference="B", progress_a=0, progress_b=1)
    (loss,) = plain.add(a="gamma", b="alpha", instruction="Close the drawer")
    plain.add(preference="TIE", instruction="Close the drawer")
    plain.add(status="held")
    plain.drain()

    report = plain.report()
    assert report.model is None and report.byline.startswith("No model wrote")
    assert [(r.opponent, r.wins, r.ties, r.losses) for r in report.by_opponent] == [
        ("beta", 6, 1, 0),
        ("gamma", 1, 0, 1),
    ]
    assert [(r.category, r.comparisons, r.win_rate, r.standing) for r in report.by_category] == [
        ("Pick and Place", 7, 1, "better"),
        ("Open / Close", 2, 0.25, "unclear"),
    ]
    best = claims_in(report, "wins")[0]
    assert best.text == "Won against gamma, with 100% progress to the other's 0%."
    assert [(c.session_id, c.side, c.quote) for c in best.citations] == [
        (clearest.public_id, "B", FEEDBACK)
    ]
    assert claims_in(report, "losses")[0].citations[0].session_id == loss.public_id
    assert plain.label(loss)["category"] == "Open / Close" and plain.label(loss)["model"] is None
    assert sum(row.name == "session.labelled" for row in plain.undone("ranking")) == 9
    assert plain.undone() == []


def test_a_void_leaves_before_the_worker_runs_and_a_restore_returns(plain):
    kept, voided = plain.add(2)
    plain.drain()
    void = plain.void(voided)
    assert cited_in(plain.report()) == {kept.public_id}
    assert voided.public_id not in str(plain.official())
    plain.drain()
    assert plain.report().overall.comparisons == 1
    plain.api.operator.post(f"/voids/{void['id']}/restoration", {"reason": "it was real"})
    plain.drain()
    assert cited_in(plain.report()) == {kept.public_id, voided.public_id}


@embedded
def test_a_policy_without_counted_sessions(plain):
    (only,) = plain.add()
    plain.api.policy("idle")
    assert (
        "no report yet" in plain.api.visitor.get("/policies/alpha/report", 404)["error"]["message"]
    )
    plain.drain()
    plain.api.visitor.get("/policies/idle/report", 404)
    plain.void(only)
    plain.drain()
    assert [claim.text for claim in plain.report().summary] == ["None of its sessions counts."]
    assert plain.api.http.get("/api/policy_analysis.json").json == []


@embedded
def test_a_label_is_as_private_as_its_session(plain):
    (session,) = plain.add()
    plain.drain()
    with plain.runtime.database.write() as db:
        db.merge(session).status = "held"
    path = f"/sessions/{session.public_id}/label"
    plain.api.visitor.get(path, 404)
    assert plain.api.operator.get(path)["category"] == "Pick and Place"


def test_the_official_shape_holds_no_markup_but_its_references(plain):
    hostile = '<img src=x onerror="go()"> <ref>fake</ref>\n# [a](javascript:go) ann@example.org'
    (session,) = plain.add(a="<b>beta", b="alpha", instruction="<i>lift</i>", feedback=hostile)
    plain.ingest(session, plain.upload(session, "left")[0])
    left, wrist = plain.upload(session, "left", "wrist", label="B")
    plain.ingest(session, left)
    plain.ingest(session, wrist)
    plain.drain()

    analysis = plain.official()
    text = analysis.pop("full_report")
    assert re.findall("<[^>]*>[^<]{0,36}", text)[0] == f"<ref>{session.public_id}"
    assert not set('<>["') & set(text.replace(f"<ref>{session.public_id}</ref>", ""))
    assert "&lt;img src=x" in text and "example.org" not in text
    assert analysis.pop("summary").startswith("Not clearly different")
    assert analysis == {
        "policy_name": "alpha",
        "number_of_head_to_head_evaluations": 1,
        "session_id_to_prompt": {session.public_id: "<i>lift</i>"},
        "session_id_to_video_path": {
            session.public_id: f"http://localhost/api/v1/media/{left.id}/video"
        },
    }


def test_other_categories_relabel_what_is_there(plain, open_runtime, tmp_path):
    (session,) = plain.add()
    plain.drain()
    with plain.runtime.database.write() as db:
        unannounced = rows.session(db, instruction="wave")
    (path := tmp_path / "own.yaml").write_text(
        "default: Other\ncategories:\n"
        "- {name: Crockery, meaning: Cups., patterns: [cup]}\n- {name: Other, meaning: The rest.}"
    )
    changed = Rig(open_runtime(categories_file=path))
    follow_settings(changed.runtime)
    assert [changed.label(row)["category"] for row in (session, unannounced)] == [
        "Crockery",
        "Other",
    ]
    assert {each.category for each in changed.report().by_category} == {"Crockery", "Other"}


@embedded
def test_a_broken_categories_file_delays_and_loses_nothing(open_runtime, tmp_path):
    rig = Rig(open_runtime(categories_file=tmp_path / "own.yaml"))
    (session,) = rig.add()
    rig.drain()
    assert "ARENA_CATEGORIES_FILE: cannot read" in rig.undone()[0].error
    (tmp_path / "own.yaml").write_text("{default: All, categories: [{name: All, meaning: Any.}]}")
    rig.later()
    assert rig.label(session)["category"] == "All"
