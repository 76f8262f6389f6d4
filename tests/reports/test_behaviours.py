"""Reading feedback, and counting what was read."""

import numpy as np
import pytest

from robot_arena.broker.reports.markdown import Markdown, backslashed
from robot_arena.core.intervals import paired_interval
from robot_arena.reports.data_files import DataFileError
from robot_arena.reports.reading.behaviours import load_behaviours
from robot_arena.reports.tasks import follow_settings
from robot_arena.wire.api.reports import ExperimentBehaviours
from tests.experiments.lab import Lab
from tests.reports.rig import counts_in
from tests.web.rig import Site

embedded = pytest.mark.parametrize("backend", ["embedded"])


def test_behaviours_are_counted_beside_the_opponents(with_model, server):
    rig = with_model()
    rig.add(9, feedback="A froze. It froze again. B got there at once.")
    (swapped,) = rig.add(a="gamma", b="alpha", feedback="A bumped it while B froze.")
    rig.add(feedback="Both bumped the jar.")
    rig.add(feedback="Nothing to say.")
    rig.add(feedback="")
    rig.add(feedback="A bumped it.", status="held")
    rig.drain()

    table = rig.report().behaviours
    assert (table.sessions, table.models) == (12, ["writer"])
    assert counts_in(table) == {"froze": (10, 0), "collided": (1, 2), "fast": (0, 9)}
    assert [row.standing for row in table.rows] == ["more", "unclear", "less"]
    froze = table.rows[0]
    # Widened for three rows: alone, it would be 0.41.
    assert froze.low == pytest.approx(0.34, abs=0.005)
    assert (froze.own.low, froze.own.high) == pytest.approx((0.552, 0.953), abs=1e-3)
    latest = froze.examples[0]
    assert (latest.session_id, latest.side, latest.quote) == (
        swapped.public_id,
        "B",
        "while B froze.",
    )
    assert "Model-labelled by writer" in table.caveat and "evaluators mentioned" in table.caveat
    official = rig.official()
    assert "| froze | 10, 83% (55% to 95%) | 0, 0% (0% to 24%) |" in official["full_report"]
    assert swapped.public_id in official["session_id_to_video_path"]


@embedded
def test_a_new_sentence_costs_one_small_request_with_the_same_prefix(with_model, server):
    rig = with_model(report_new_sessions=20)
    rig.add(5)
    rig.drain()
    first, asked_before = server.jobs("read")[0], len(server.asked)
    rig.add(feedback="Both froze. B bumped it.")
    rig.drain()
    asked = server.asked[asked_before:]
    assert all(each.prefix == first.prefix and each.tokens < 1200 for each in asked)
    assert [(each.data["sentence"], each.schema["required"]) for each in asked] == [
        ("Both froze.", ["A", "B"]),
        ("B bumped it.", ["B"]),
    ]
    names = asked[1].schema["properties"]["B"]["items"]["enum"]
    assert names == [*load_behaviours().names, "none"]


@pytest.mark.parametrize(
    "reply",
    [
        {"A": ["<b>cheated</b>"]},
        {"A": ["froze"], "B": ["froze"]},
        {"A": ["froze"], "sentence": "A was fast."},
    ],
    ids=["no such behaviour", "the wrong side", "no such sentence"],
)
@embedded
def test_a_reading_outside_the_schema_is_not_kept(with_model, server, reply):
    server.answers["read"] = reply
    rig = with_model()
    rig.add(feedback="A froze.")
    rig.drain()
    assert [bool(row.parked_at) for row in rig.undone()] == [True]
    assert "behaviours" not in rig.api.visitor.get("/policies/alpha/report")


@embedded
def test_examples_are_escaped_withhold_addresses_and_leave_with_a_void(with_model, server):
    rig = with_model()
    (session,) = rig.add(feedback="A froze | <img src=x> ann@example.org")
    rig.drain()
    (example,) = rig.report().behaviours.rows[0].examples
    assert example.quote == "A froze | <img src=x> [address withheld]"
    assert "<img" not in rig.official()["full_report"] + Markdown(backslashed, str).of(rig.report())
    rig.void(session)
    assert rig.report().behaviours.rows[0].examples == []
    rig.drain()
    assert rig.report().behaviours is None


@embedded
def test_a_session_voided_before_its_turn_is_read_when_restored(with_model, server):
    paused = with_model(llm_daily_tokens=1)
    (session,) = paused.add()
    paused.drain()
    void, rig = paused.void(session), with_model()
    rig.later()
    assert server.asked == []
    rig.api.operator.post(f"/voids/{void['id']}/restoration", {"reason": "it was real"})
    rig.drain()
    assert counts_in(rig.report().behaviours) == {"fast": (1, 0), "missed the grasp": (0, 1)}


def test_another_model_or_another_list_reads_again(with_model, server, tmp_path):
    rig = with_model()
    rig.add()
    rig.drain()
    follow_settings(rig.runtime)
    assert rig.undone() == []

    larger = with_model(llm_text_model="larger")
    follow_settings(larger.runtime)
    assert larger.report().behaviours.models == ["writer"]
    larger.drain()
    assert larger.report().behaviours.models == ["larger"]

    (path := tmp_path / "own.yaml").write_text("behaviours: [{name: <spilled>, meaning: Poured.}]")
    server.answers["read"] = lambda asked: (
        {"A": ["<spilled>"]} if "A" in asked.schema["required"] else {"B": []}
    )
    own = with_model(llm_text_model="larger", behaviours_file=path, report_new_sessions=1)
    follow_settings(own.runtime)
    assert own.report().behaviours is None
    own.drain()
    assert counts_in(own.report().behaviours) == {"<spilled>": (1, 0)}
    assert "<spilled>" not in own.official()["full_report"] and own.undone() == []


def test_an_experiments_notes_are_counted_for_those_who_may_see_it(with_model, server):
    rig = with_model()
    lab = Lab(rig.api)
    for note in ("{oak}: froze\n{ash}: froze. It bumped ann@example.org", "All froze", ""):
        round_ = lab.ask()["round"]
        labels = {name: label for label, name in lab.names(round_).items()}
        lab.finish(round_, note=note.format(**labels))
        lab.settle()
    path = f"{lab.path}/behaviours"

    def tables():
        return {each.policy: each for each in ExperimentBehaviours(**lab.person.get(path)).policies}

    assert tables() == {}
    rig.drain()
    found = tables()
    assert counts_in(found["oak"]) == {"froze": (2, 1.5), "collided": (0, 0.5)}
    assert counts_in(found["elm"]) == {"froze": (1, 2), "collided": (0, 0.5)}
    assert found["ash"].rows[1].examples[0].quote == "It bumped [address withheld]"
    assert [asked.job for asked in server.asked] == ["read"] * 4
    rig.api.visitor.get(path, 404)
    first = lab.person.get(f"{lab.path}/rounds")["items"][0]["number"]
    lab.person.post(f"{lab.path}/rounds/{first}/void", {"reason": "a rehearsal"})
    assert counts_in(tables()["oak"]) == {"froze": (1, 1)}


@embedded
def test_the_policys_page_shows_the_table_as_text(with_model, server):
    rig = with_model()
    (session,) = rig.add(feedback="A froze <img src=x>")
    rig.drain()
    page = Site(rig.runtime).visitor().open("/policies/alpha").reply.text
    assert "Model-labelled by writer" in page and "<q>A froze &lt;img src=x&gt;</q>" in page
    assert f'href="/sessions/{session.public_id}#play">Watch the latest' in page


@pytest.mark.parametrize("chances", [(0.05, 0.05), (0.3, 0.05), (0.02, 0.0), (0.4, 0.4)])
@pytest.mark.parametrize("sessions", [10, 60])
def test_the_paired_interval_covers_the_true_difference(chances, sessions):
    more, less = chances
    draws = np.random.default_rng(0).choice(
        [1, -1, 0], (600, sessions), p=[more, less, 1 - more - less]
    )
    intervals = map(paired_interval, draws.tolist())
    assert np.mean([low <= more - less <= high for low, high in intervals]) >= 0.93


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("behaviours: [{name: a, meaning: a}, {name: a, meaning: b}]", "same name"),
        ("behaviours: [{name: none, meaning: a}]", "called 'none'"),
        ("behaviours: [{name: a, meaning: a, section: wins}]", "section: must be one of"),
        ("{behaviours: [{name: a, meaning: a}], examples: [{A fell: [b]}]}", "'b', which is not"),
    ],
)
def test_a_faulty_file_names_the_cause(tmp_path, content, cause):
    (path := tmp_path / "own.yaml").write_text(content)
    with pytest.raises(DataFileError, match=cause):
        load_behaviours(path)
