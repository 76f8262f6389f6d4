"""An experiment's pages."""

import re

import pytest
from sqlalchemy import select

from robot_arena.core.database.tables.experiments import Analysis
from tests.experiments.lab import SCORES, Lab
from tests.support.rows import drain
from tests.support.videos import mp4
from tests.web import trial
from tests.web.rig import INGEST, Page

HOSTILE = "<script>alert(1)</script>"


def test_a_page_shows_the_result_the_rounds_and_what_was_done_to_them(site):
    names = ["oak", "elm", HOSTILE.replace("/", "")]
    lab = Lab(
        site.api,
        policies=[{"name": n, "url": f"ws://127.0.0.1:{i + 1}"} for i, n in enumerate(names)],
    )
    member, page = site.visitor(lab.person.secret), f"/experiments/{lab.id}"
    assert "Rounds" not in member.open(page).text
    for elm in (0.9, 0.2):
        round_ = lab.ask()["round"]
        scores = dict(zip(names, (1, elm, 0), strict=True))
        for label, name in lab.names(round_).items():
            lab.score(round_, label, scores[name])
            path = f"/sessions/{round_['session_id']}/episodes/{label}/files/left"
            lab.person.put(path, data=mp4(ord(label)))
        lab.finish(round_, scores, note=HOSTILE)
        lab.settle()
    drain(site.runtime, INGEST)

    shown = member.open(f"{page}?order=difference")
    assert lab.get()["summary"] in shown.text and "Evidence over time" in shown.text
    assert shown.text.index("Round 2:") < shown.text.index("Round 1:")
    # A note speaks of labels.
    assert all(f"{label} {name}" in shown.text for label, name in lab.names(round_).items())
    assert len(videos := shown.values("video", "src")) == 6
    assert member.fetch(videos[0]).status_code == 200
    assert HOSTILE in shown.text and "<script>alert" not in shown.reply.text
    assert member.fetch(f"{page}/export").text.count("\n") == 7

    session = member.open(f"/sessions/{round_['session_id']}")
    assert "Round 2 of Pick v3" in session.text and "does not count" not in session.text
    assert len(session.values("video", "src")) == 3 and not session.links("/policies/")

    assert "Reason" in member.post(f"{page}/rounds/1/void", 422, reason="").text
    member.post(f"{page}/rounds/1/void", reason="a wrong block")
    member.post(f"{page}/stop", reason="the arm broke")
    lab.settle()
    text = member.open(page).text
    assert all(each in text for each in ("Voided", "a wrong block", "the arm broke", "3 of 120"))

    stranger = site.visitor()
    stranger.open(page, 404)
    assert stranger.fetch(videos[0]).status_code == 404
    assert "Pick v3" not in stranger.open("/experiments").text
    member.post(f"{page}/publication", published="yes")
    assert "Pick v3" in stranger.open("/experiments").text
    assert stranger.open(page).forms() == []


def rounds_on(page):
    """Each round's heading."""
    return re.findall(r"Round \d+: put the \w+ in the bin (?:\w+: \w+ ?){2}", page.text)


def test_the_page_gives_measures_and_conditions_and_each_cell_leads_to_its_rounds(site):
    lab = trial.start(site.api, goal="estimate", budget=36)
    played = trial.play(lab, 12)
    member, path = site.visitor(lab.person.secret), f"/experiments/{lab.id}"
    page = member.open(path)
    for shown in (
        "Success rate against training step", "The share of rollouts that were complete",
        "29.5 Hz", "120 ms", "Steps limited", "By position and object", "Why rollouts failed",
        "lerobot outputs/run/checkpoints/40000", "execution overlap", "sha256:00009c40", "seed 7",
    ):  # fmt: skip
        assert shown in page.text
    table = page.text[page.text.index("By condition") :]
    assert table.index("P1 ") < table.index("P2 ") < table.index("P10 ")
    ids = [attributes["id"] for _, attributes in page.tags if "id" in attributes]
    assert len(ids) == len(set(ids))

    def follow(query):
        assert f"{path}?{query}#rounds" in page.links(path)
        return rounds_on(member.open(f"{path}?{query}"))

    sponges = follow("condition=object%3Dsponge&policy=run_step_40000")
    assert len(sponges) == 6 and all("object: sponge" in each for each in sponges)
    assert sorted(follow("failure=dropped+it&policy=run_step_40000")) == sorted(sponges)
    corner = follow("condition=position%3DP2&condition=object%3Dcup&policy=run_step_10000")
    assert len(corner) == 2 and all("P2" in each and "cup" in each for each in corner)
    assert len(follow("task=1&policy=run_step_10000")) == 6
    none = "condition=&condition=object%3Dsponge&policy=run_step_40000&outcome=success"
    assert "No round matches" in member.open(f"{path}?{none}").text
    assert "no task 2" in member.open(f"{path}?task=2", 404).text
    member.open(f"{path}?task=x", 422)

    session = member.open(f"/sessions/{played[0]['session_id']}").text
    assert all(each in session for each in ("Arm waited 400 ms", "Ended", "position: P"))
    downloads = page.links(f"{path}/export")
    assert len(downloads) == 8 and member.fetch(downloads[1]).data.startswith(b"PAR1")


@pytest.mark.parametrize(
    ("goal", "question"),
    [
        ({"margin": 0.2}, "Which policy is within 20 points of the best?"),
        ({"goal": "beats_baseline", "baseline": "ash"}, "Is any policy better than ash?"),
        ({"goal": "no_worse", "baseline": "oak", "margin": 0.1}, "at most 10 points below oak?"),
        ({"goal": "at_least", "threshold": 0.6}, "Does every policy reach 60%?"),
    ],
)
def test_each_goal_has_its_question_and_badge_and_a_pick_only_until_it_is_answered(
    site, goal, question
):
    lab = Lab(site.api, tasks=[{"instruction": "stack"}], **goal)
    member, path = site.visitor(lab.person.secret), f"/experiments/{lab.id}"
    lab.play(2)
    early = member.open(path).text
    assert question in early and "The pick not proved oak" in early
    lab.play()
    found, page = lab.get(), member.open(path)
    assert found["answer"] and f"Result {found['badge']}" in page.text
    assert found["summary"] in page.text and "The pick not proved" not in page.text
    assert bool(page.values("line", "x1", **{"class": "mark"})) == ("than" not in question)
    for line in found["result"]["policies"]:
        assert f"{line['policy']} {line['badge'] or ''}" in page.text


def test_crashes_unrun_tasks_and_unblind_results_are_marked(site):
    tasks = [{"instruction": f"task {number}"} for number in range(60)]
    names = [{"name": name} for name in ("oak", "elm")]
    person = site.api.account("north")
    body = {"name": "By hand", "policies": names, "tasks": tasks, "budget": 8}
    made = person.post("/experiments", body | {"manual": True, "blind": False})
    path = f"/experiments/{made['experiment_id']}"
    site.settle()
    round_ = person.post(f"{path}/rounds")["round"]
    session = f"/sessions/{round_['session_id']}"
    person.put(f"{session}/episodes/A", {"progress": 0, "ended": "crashed"})
    person.put(f"{session}/episodes/B", {"progress": 1})
    person.put(f"{session}/verdict", {})
    site.settle()
    member = site.visitor(person.secret)
    first, second = member.open(path), member.open(f"{path}?tasks=2")
    for shown in ("not blind", "1 crash", "Crashed:", "59 of 60 tasks have not been run"):
        assert shown in first.text
    assert (first.text + second.text).count("Never run") == 59
    assert "task 55" in second.text and "crashed" in member.open(session).text


def test_a_void_says_who_made_it_and_a_refused_one_keeps_the_links(site):
    lab = Lab(site.api)
    played = lab.play(7, scores=dict.fromkeys(SCORES, 0.5))
    member, path = site.visitor(lab.person.secret), f"/experiments/{lab.id}"
    refused = member.post(f"{path}/rounds/1/void?order=number", 422, reason=" ")
    assert f"{path}?order=number&page=2#rounds" in refused.links(path)
    assert not refused.links(f"{path}/rounds")
    member.post(f"{path}/rounds/1/void", reason="a wrong block")
    lab.settle()
    assert re.search(rf"a wrong block {lab.person.email} \d+ \w+ \d{{4}}", member.open(path).text)
    voided = member.open(f"/sessions/{played[0]['session_id']}").text
    assert "A member of its organization voided it" in voided


def test_an_unchanged_page_is_not_drawn_again(site):
    lab = Lab(site.api)
    member, path = site.visitor(lab.person.secret), f"/experiments/{lab.id}"
    seen = {"X-Revision": member.open(path).values("div", "data-revision")[0]}
    assert member.fetch(path, headers=seen).status_code == 204
    lab.play(1)
    assert member.fetch(path, headers=seen).status_code == 200


def test_a_series_shows_its_champion_and_each_challenge(site):
    person, tasks = site.api.account("north"), [{"instruction": "stack"}]
    asked = {"series": "nightly", "goal": "beats_baseline", "margin": 0.3, "tasks": tasks}
    for name, champion, rival in (("nightly", "ash", "oak"), ("nightly-2", "oak", "elm")):
        lab = Lab(site.api, person, name=name, names=(champion, rival), baseline=champion, **asked)
        lab.play()
    member = site.visitor(person.secret)
    page = member.open(member.open(f"/experiments/{lab.id}").links("/series/")[0])
    assert "Champion oak won its place" in page.text
    assert page.text.index("champion kept") < page.text.index("promoted oak")
    assert len(page.values("g", "class")) == 4 and len(page.links("/experiments/")) == 2
    site.visitor().open("/series/nightly", 404)


def test_a_report_keeps_to_its_size_and_leaves_out_what_was_taken_down(site, monkeypatch):
    lab = trial.start(site.api)
    first, _ = trial.play(lab, 2, videos=True)
    site.settle()
    path, token = f"/experiments/{lab.id}/report.html", f"Bearer {lab.person.secret}"

    def report(query=""):
        return Page(site.visitor().fetch(path + query, headers={"Authorization": token}))

    whole = report()
    assert len(whole.values("video", "src")) == len(whole.values("video", "poster")) == 6
    site.api.operator.post(f"/sessions/{first['session_id']}/take-down", {"reason": "a face"})
    page = report()
    assert len(page.values("video", "src")) == 3 and page.text.count("took this video down") == 3
    assert lab.get()["summary"] in page.text and not page.values("a", "href") + page.forms()

    monkeypatch.setattr("robot_arena.web.pages.report._VIDEO_MARKUP", 200_000)
    small = report("?megabytes=1")
    assert len(small.values("video", "src")) == 2 and "did not fit" in small.text
    assert "at most 200 MB" in report("?megabytes=201").reply.json["error"]["message"]
    site.visitor().open(path, 404)


def test_a_result_that_an_earlier_release_stored_is_shown(site):
    lab = Lab(site.api)
    lab.play(4)
    kept = {
        "policies": ("policy", "rollouts", "mean", "low", "high", "letters"),
        "tasks": ("task", "policy", "rollouts", "mean"),
    }
    earlier = "best decided_at summary warnings pairs running playing outlook evidence rollouts"
    earlier += " yes_or_no test baseline margin confidence budget"
    with site.runtime.database.write() as db:
        analysis = db.scalars(select(Analysis)).one()
        analysis.result = {name: analysis.result[name] for name in earlier.split()} | {
            name: [{key: line[key] for key in keys} for line in analysis.result[name]]
            for name, keys in kept.items()
        }
    member = site.visitor(lab.person.secret)
    for ending in ("", "/report.html"):
        assert "oak 100%" in member.open(f"/experiments/{lab.id}{ending}").text


def test_a_page_of_many_policies_and_tasks_stays_small(site):
    person, policies, tasks = site.api.account(), 26, 120
    sheet = {
        "policies": [f"step-{number}" for number in range(policies)],
        "tasks": [f"task {number}" for number in range(tasks)],
        "policy": list(range(policies)) * tasks,
        "task": sorted(list(range(tasks)) * policies),
        "score": [float(number % 3 > 0) for number in range(policies * tasks)],
    }
    made = person.post("/imports/experiments", {"name": "Last year", "sheet": sheet})
    site.settle()
    member, path = site.visitor(person.secret), f"/experiments/{made['experiment_id']}"
    page = member.open(path)
    assert len(page.reply.data) < 300_000 and page.links(f"{path}?tasks=2")
    assert "task 119" in member.open(f"{path}?tasks=3").text
    assert "task 119" in member.open(f"{path}/report.html").text
