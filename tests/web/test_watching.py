"""Pages that stay open while things change, and the report from disk, in Chromium."""

from threading import Thread

import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from tests.support.videos import mp4
from tests.web import trial
from tests.web.test_browser import PATIENCE, PHONE, see, sign_in, sign_out
from tests.web.test_browser import chromium as chromium

PLAYED = "() => [...document.querySelectorAll('video')].slice(0, 3).every(v => v.currentTime > 0)"
# The lines on which the digits of each "40000" lie.
LINES_OF_NUMBERS = """() => {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), lines = [];
    while (walker.nextNode()) for (const {index} of walker.currentNode.data.matchAll(/40000/g)) {
        const range = new Range();
        range.setStart(walker.currentNode, index);
        range.setEnd(walker.currentNode, index + 5);
        lines.push(range.getClientRects().length);
    }
    return lines;
}"""

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture
def site(open_site, request):
    return open_site(private=getattr(request, "param", True))


@pytest.fixture
def browser(chromium, site):
    server, errors = make_server("127.0.0.1", 0, site.app, threaded=True), []
    Thread(target=server.serve_forever, daemon=True).start()
    with chromium.new_context(base_url=f"http://127.0.0.1:{server.port}") as context:
        context.set_default_timeout(1000 * PATIENCE)
        context.on("weberror", lambda error: errors.append(str(error.error)))
        yield context
    server.shutdown()
    assert errors == []


def signed_in(browser, path, token):
    page = browser.new_page()
    page.goto(path)
    sign_in(page, token)
    return page


def test_one_page_follows_an_experiment_from_before_its_first_round_until_after_its_end(
    site, browser
):
    lab = trial.start(site.api, goal="at_least", threshold=0.95)
    page = signed_in(browser, f"/experiments/{lab.id}", lab.person.secret)
    page.evaluate("window.loadedOnce = true")
    state = page.locator("#state")
    expect(state).to_contain_text("not started")
    see(page, "None yet")

    trial.play(lab, 1, videos=True)
    site.settle()
    expect(state).to_contain_text("running")
    expect(page.locator("#answer")).not_to_contain_text("None yet")
    # A round that arrives later gets its player, and the next one does not interrupt it.
    first = page.locator("#round-1")
    first.get_by_role("button", name="Play all").click()
    page.wait_for_function(PLAYED)
    first.evaluate("round => round.dataset.kept = 'yes'")
    trial.play(lab, 1)
    see(page, "Round 2")
    expect(first).to_have_attribute("data-kept", "yes")

    lab.person.post(f"{lab.path}/pause")
    expect(state).to_contain_text("paused")
    rounds = 2 + len(trial.play(lab, 100))
    ended = lab.get()
    expect(state).to_contain_text(ended["badge"])
    see(page, ended["summary"])
    expect(page.get_by_text("Stop this experiment")).to_have_count(0)

    lab.person.post(f"{lab.path}/rounds/{rounds}/void", {"reason": "the cup was wet"})
    after = lab.get()
    assert after["rollouts"] < ended["rollouts"]
    see(page, "the cup was wet")
    see(page, f"{after['rollouts']} of 120")
    see(page, after["summary"])
    assert page.evaluate("window.loadedOnce")

    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert max(page.evaluate(LINES_OF_NUMBERS)) == 1


def test_the_report_plays_from_disk_with_the_network_off(site, chromium, tmp_path):
    lab = trial.start(site.api, name=trial.HOSTILE)
    trial.play(lab, 2, videos=True, note=f"</style></script>{trial.HOSTILE}")
    site.settle()
    report = site.visitor(lab.person.secret).fetch(f"/experiments/{lab.id}/report.html")
    (file := tmp_path / "report.html").write_bytes(report.data)
    events = []
    with chromium.new_context(offline=True) as context:
        page = context.new_page()
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, events.append)
        page.on("request", lambda sent: sent.url.startswith("data:") or events.append(sent.url))
        page.goto(file.as_uri())
        expect(page.get_by_role("heading", level=1)).to_have_text(trial.HOSTILE)
        see(page, f"</style></script>{trial.HOSTILE}")
        see(page, lab.get()["summary"])
        page.get_by_role("button", name="Play all").first.click()
        page.wait_for_function(PLAYED)
    assert events == [file.as_uri()]


def test_signing_out_clears_the_other_tabs(site, browser):
    lab = trial.start(site.api)
    first = signed_in(browser, "/experiments", lab.person.secret)
    other = browser.new_page()
    other.goto("/account/sessions#main")
    sign_out(first)
    expect(other.get_by_label("Account token")).to_be_visible()


@pytest.mark.parametrize("site", [False], indirect=True, ids=["public"])
def test_enter_in_a_reason_decides_nothing(site, judge, browser):
    session_id = site.api.complete(judge, videos=[mp4(1)])
    body = {"preference": "B", "reason": "a slip"}
    assert judge.post(f"/sessions/{session_id}/corrections", body)["state"] == "held"
    page = signed_in(browser, "/operator/corrections", site.api.operator.secret)
    page.get_by_label("Your reason").fill("the video shows A")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Reject").click()
    see(page, "Rejected. The session stays as it was.")
