from tests.support.api import OPERATOR_TOKEN
from tests.support.videos import mp4


def token_cookie(page):
    return next(line for line in page.reply.headers.getlist("Set-Cookie") if "arena-token" in line)


def test_the_cookie_is_secure_on_https_and_still_works_on_a_lab_network(site):
    secure = site.visitor(url="https://localhost")
    cookie = token_cookie(secure.post("/sign-in", token=OPERATOR_TOKEN))
    assert cookie.startswith("__Host-arena-token=")
    assert {"Secure", "HttpOnly", "SameSite=Lax", "Path=/"} <= set(cookie.split("; "))
    assert "Operator" in secure.open("/operator").text

    plain = site.visitor(url="http://localhost:8400")
    cookie = token_cookie(plain.post("/sign-in", token=f" {OPERATOR_TOKEN}\n"))
    assert cookie.startswith("arena-token-8400=")
    assert "HttpOnly" in cookie and "Secure" not in cookie
    assert "Operator" in plain.open("/operator").text


def test_https_is_recognised_behind_a_trusted_proxy(open_site):
    reply = (
        open_site(trusted_proxies=1)
        .visitor()
        .fetch("/sign-in", headers={"X-Forwarded-Proto": "https"})
    )
    assert "; Secure" in reply.headers["Set-Cookie"]


def test_a_form_from_one_replica_is_taken_by_another(open_site):
    first, second = open_site(), open_site()
    operator = first.operator()
    form = {"csrf": operator.csrf, "email": "new@example.org", "organization": "North Lab"}
    operator.http.application = second.app
    assert "For new@example.org" in operator.post("/operator/accounts", 201, **form).text


def test_every_form_needs_its_senders_own_key(site):
    operator, other = site.operator(), site.visitor(site.api.account().secret)
    paths = list(site.paths("POST"))
    assert len(paths) > 10
    for path in paths:
        for key in ("", "é", other.csrf):
            assert "out of date" in operator.post(path, 403, csrf=key).text
    assert "Operator" in operator.open("/operator").text


def test_nobody_can_be_signed_in_from_another_site(site):
    form = {"csrf": site.visitor().csrf, "token": OPERATOR_TOKEN}
    reply = site.visitor().http.post("/sign-in", data=form)
    assert reply.status_code == 403
    assert "arena-token" not in str(reply.headers)


def test_wrong_tokens_close_the_form_to_their_address_alone(open_site):
    site = open_site(site_sign_in_attempts=3)
    guesser = site.visitor()
    for guess in ("token_wrong", "", "two\nlines é"):
        assert "unknown or has been revoked" in guesser.post("/sign-in", 403, token=guess).text
    refused = guesser.post("/sign-in", 429, token=OPERATOR_TOKEN)
    assert 0 < int(refused.reply.headers["Retry-After"]) <= 61
    assert "Operator" in site.visitor(OPERATOR_TOKEN, address="192.0.2.2").open("/operator").text


def test_the_apis_limits_apply_to_each_visitor_apart(open_site):
    site = open_site(requests_per_minute=3)
    hasty = site.visitor()
    hasty.open("/leaderboard")
    assert "then reload" in hasty.open("/leaderboard", 429).text
    site.visitor(address="192.0.2.2").open("/leaderboard")


def test_an_access_code_is_told_from_a_token(site):
    page = site.visitor().post("/sign-in", 403, token=(code := site.api.account().code))
    assert "That is an access code" in page.text
    assert code not in page.reply.text


def test_sign_in_leads_only_to_this_site(site):
    def reached(wanted):
        return site.visitor().post(f"/sign-in?next={wanted}", token=OPERATOR_TOKEN).reply.location

    assert reached("/sessions%3Fpolicy%3Da") == "/sessions?policy=a"
    for elsewhere in "//example.org", "/%5Cexample.org", "/%09/example.org", "https://example.org":
        assert reached(elsewhere) == "/account"


def test_signing_out_and_revoking_both_end_a_sign_in(site):
    person = site.api.account()
    leaving, staying = site.visitor(person.secret), site.visitor(person.secret)
    leaving.post("/sign-out")
    assert leaving.open("/account", 303).reply.location == "/sign-in?next=/account"
    staying.open("/account")
    site.api.operator.post(f"/accounts/{person.email}/revocation", {"kinds": ["token"]})
    page = staying.open("/")
    assert "Sign in" in page.text and "Max-Age=0" in token_cookie(page)


def test_the_api_does_not_take_the_cookie(site):
    assert site.operator().fetch("/api/v1/account").status_code == 401


def test_a_private_arena_shows_nothing_without_a_sign_in(open_site):
    site = open_site(private=True, site_name="North Lab's arena")
    person = site.api.account()
    for name in ("alpha", "beta"):
        site.api.policy(name, person)
    session_id = site.api.complete(person, videos=[mp4(1), mp4(2)])
    site.settle()

    stranger = site.visitor()
    replies = {path: stranger.fetch(path) for path in [*site.paths("GET"), "/no-such-page"]}
    shown = {path for path, reply in replies.items() if reply.status_code not in (303, 401)}
    assert shown == {"/sign-in", "/static/page.css"}
    assert not any("alpha" in reply.text for reply in replies.values())
    assert "North Lab's arena" in stranger.open("/sign-in").text

    member = site.visitor(person.secret)
    video = member.open(f"/sessions/{session_id}").values("video", "src")[0]
    assert "This needs a sign-in" in stranger.open(video, 401).text
    assert member.fetch(video).mimetype == "video/mp4"
    assert session_id in member.fetch("/export").text


def test_a_browser_may_keep_nothing_that_needed_a_sign_in(open_site):
    site = open_site(private=True)
    person = site.api.account()
    for name in ("alpha", "beta"):
        site.api.policy(name, person)
    session_id = site.api.complete(person, videos=[mp4(1), mp4(2)])
    site.settle()
    member = site.visitor(person.secret)
    paths = [*site.paths("GET", name="alpha", session_id=session_id), "/media/1/frame"]
    kept = {path for path in paths if member.fetch(path).headers["Cache-Control"] != "no-store"}
    assert kept == {"/static/page.css"}
    assert site.visitor().fetch("/sign-in").headers["Cache-Control"] == "no-store"
    assert person.send("GET", "/media/1/original").headers["Cache-Control"] == "no-store"
