"""Pages say what is so: no old board, no other version's figures, no promise that is not kept."""

import csv
import errno
import io
import json
from collections import Counter

import pytest
from pydantic import ValidationError

from robot_arena.cli.output import cause_of
from robot_arena.web.wording import breakable
from robot_arena.wire.api.designs import NewExperiment
from robot_arena.wire.problems import first_problem
from tests.experiments.lab import Lab, request
from tests.support.videos import mp4


def test_a_filtered_board_from_before_a_void_is_marked_and_never_downloaded(site, judge):
    first, *_ = [site.api.complete(judge) for _ in range(3)]
    visitor, lab = site.visitor(), "organization=North+Lab"
    pages = f"/compare?a=alpha&b=beta&{lab}", f"/?{lab}", f"/head-to-head?{lab}"
    site.settle()
    visitor.fetch(pages[0])
    site.settle()
    site.api.operator.post("/voids", {"session_id": first, "reason": "rigged"})
    site.settle()
    for path in pages:
        page = visitor.open(path)
        assert "out of date" in page.text.lower()
        assert int(page.values("div", "data-refresh")[0]) <= 3
    retry = visitor.open(f"/leaderboard.csv?{lab}", 503).reply.headers["Refresh"]
    site.settle()
    assert not any("out of date" in visitor.open(path).text.lower() for path in pages)

    # Results that keep arriving do not keep the download waiting.
    site.api.complete(judge)
    site.settle()
    reply = visitor.open(retry.partition("url=")[2]).reply
    assert "out-of-date" in reply.headers["Content-Disposition"]
    rows = list(csv.DictReader(io.StringIO(reply.text)))
    assert [row["comparisons"] for row in rows] == ["2", "2"]
    assert {json.loads(row["explanation"])["preference_rank"] for row in rows} <= {1, 2}


@pytest.mark.parametrize(("action", "body"), [("hide", {}), ("versions", {"version": "2"})])
def test_what_is_off_the_board_takes_no_rank_elsewhere(site, judge, action, body):
    site.api.policy("gamma", judge)
    for person in (judge, site.api.account("south", org="South Lab")):
        sessions = [site.api.complete(person) for _ in range(8)]
    site.settle()
    leader, *others = [line["policy"] for line in site.api.visitor.get("/leaderboard")["policies"]]
    site.api.operator.post(f"/policies/{leader}/{action}", body)
    dry_run = site.api.operator.post("/dry-runs", {"void": {"session_id": sessions[0]}})
    site.settle()
    report = site.api.visitor.get("/transparency")
    preview = site.api.operator.get(f"/dry-runs/{dry_run['id']}")["boards"][0]["policies"]
    for lines in (preview, *(each["without"] for each in report["organizations"])):
        assert [(line["policy"], line["rank_before"]) for line in lines] == [
            (others[0], 1), (others[1], 2),
        ]  # fmt: skip
        assert max(line["rank_after"] or 0 for line in lines) <= 2
    assert leader not in site.visitor().open("/transparency?without=North+Lab").text


def test_a_versions_page_counts_only_its_own_rollouts(site, judge):
    site.api.complete(judge)
    site.api.operator.post("/policies/alpha/versions", {"version": "2"})
    site.api.operator.post("/policies/alpha/approve")
    site.api.set_health("alpha")
    for _ in range(2):
        site.api.complete(judge)
    site.settle()
    assert "0 of the last 1 rollout" in site.visitor().open("/policies/alpha@1").text
    assert "0 of the last 2 rollouts" in site.visitor().open("/policies/alpha").text


def test_approval_does_not_promise_the_pool_while_the_weights_are_in_question(site, judge):
    site.api.policy("gamma", judge, approve=False)
    judge.call("PATCH", "/policies/gamma", {"url": "ws://127.0.0.99:9"})
    operator = site.operator()
    assert "Approval alone will not" in operator.open("/operator").text
    text = operator.open(
        operator.post("/account/approve/gamma", from_list="yes").reply.location
    ).text
    assert "stays out of the pool" in text and "in the pool whenever" not in text


def test_reloading_a_new_accounts_credentials_says_that_they_still_work(site):
    operator, form = site.operator(), {"email": "new@example.org", "organization": "North Lab"}
    operator.post("/operator/accounts", 201, **form)
    text = operator.post("/operator/accounts", 409, **form).text
    assert "still work" in text and "No account was made" not in text


def test_a_session_names_the_camera_shown_and_has_no_id_twice(site, judge):
    session_id = site.api.start(judge)
    site.api.play(judge, session_id, [mp4(1), mp4(2)])
    judge.put(f"/sessions/{session_id}/episodes/A/files/right", data=mp4(3))
    judge.put(f"/sessions/{session_id}/verdict", {"preference": "A"})
    site.settle()
    operator = site.operator()
    operator.post(f"/operator/take-downs/{session_id}", files="A/left", reason="a face")
    page = operator.open(f"/sessions/{session_id}")
    assert "Right camera; left taken down" in page.text
    ids = Counter(attributes["id"] for _, attributes in page.tags if "id" in attributes)
    assert ids["reason"] == 1 and max(ids.values()) == 1

    refused = operator.post(f"/account/sessions/{session_id}/corrections", 422, reason="")
    assert refused.links(f"/sessions/{session_id}?camera=")
    assert not refused.links("/account/sessions/")


def test_a_lab_with_only_experiments_starts_at_them(site):
    assert "No comparisons yet" in site.visitor().open("/").text
    member = site.visitor(Lab(site.api).person.secret)
    assert member.open("/", 303).reply.location == "/experiments"
    assert "No comparisons yet" in member.open("/leaderboard").text


def test_signing_out_twice_is_no_error_and_another_site_cannot_do_it(open_site):
    site = open_site(private=True)
    person = site.api.account()
    visitor = site.visitor(person.secret)
    other_tab = visitor.csrf
    visitor.post("/sign-out")
    assert "Set-Cookie" not in visitor.post("/sign-out", csrf=other_tab).reply.headers


def test_a_name_wraps_between_its_parts_and_not_inside_a_number():
    assert breakable("<a>/step_40000") == "&lt;a&gt;/<wbr>step_<wbr>40000"
    assert breakable("ckpt40000, 12,000 and 0.12345") == "ckpt<wbr>40000, 12,000 and 0.12345"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"name": ""}, "name: must not be empty"),
        ({"name": "x" * 201}, "name: must have at most 200 characters"),
        ({"name": "a\nb"}, "name: must be one line of printable text"),
        ({"budget": "many"}, "budget: must be a whole number"),
        ({"tasks": "stack"}, "tasks: must be a list"),
        ({"margin": 5}, "margin: must be less than 1"),
    ],
)
def test_validation_messages_are_plain(values, message):
    with pytest.raises(ValidationError) as refused:
        NewExperiment(**request() | values)
    assert first_problem(refused.value) == message


def test_a_system_error_has_its_file_and_no_number():
    full = OSError(errno.ENOSPC, "No space left on device", "out.csv")
    assert cause_of(full) == "out.csv: No space left on device; free some space and try again"
