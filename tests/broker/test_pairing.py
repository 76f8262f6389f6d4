from collections import Counter
from random import Random

import pytest

from robot_arena.broker.policies.pool import Entrant
from robot_arena.broker.sessions.pairing import draw
from robot_arena.core.settings import Settings
from robot_arena.ledger.tasks import CONSUMER as LEDGER
from tests.support.rows import drain

DRAWS = 20_000


def draws(pool, **settings):
    random, chosen = Random(1), Settings(**settings)
    pairs = (draw(pool, chosen, random) for _ in range(DRAWS))
    return [pair._replace(first=pair.first.id, second=pair.second.id) for pair in pairs]


def shares(values):
    return {value: count / DRAWS for value, count in Counter(values).items()}


def entrant(number, comparisons=0, credit=5, baseline=False):
    return Entrant(number, number, comparisons, baseline, 100 + number, None, None, credit)


def test_uniform_draws_every_pair_alike():
    pairs = draws([entrant(n, comparisons=n * 300) for n in range(4)], pairing="uniform")
    found = shares(pair[:2] for pair in pairs)
    assert list(found.values()) == pytest.approx([1 / 12] * 12, abs=0.008)


def test_coverage_favours_new_policies_and_draws_the_second_evenly():
    pairs = draws([entrant(n, count) for n, count in enumerate([9, 99, 500, 5000])])
    weights = [50**0.8, 5**0.8, 1, 1]
    expected = {n: weight / sum(weights) for n, weight in enumerate(weights)}
    assert shares(pair.first for pair in pairs) == pytest.approx(expected, abs=0.01)
    rivals = Counter(pair.second for pair in pairs if pair.first == 0)
    assert sorted(rivals) == [1, 2, 3] and max(rivals.values()) < 1.06 * min(rivals.values())


def test_only_funded_and_baseline_policies_are_drawn_first():
    pairs = draws([entrant(0, credit=0), entrant(1, credit=1), entrant(2, credit=0, baseline=True)])
    assert {(pair.first, pair.payer_id) for pair in pairs} == {(1, 101), (2, None)}
    assert 0 in {pair.second for pair in pairs}


@pytest.mark.parametrize(("credit", "credits"), [(0, True), (5, False)])
def test_with_no_credit_or_credits_off_pairs_are_free(credit, credits):
    pairs = draws([entrant(n, credit=credit) for n in range(2)], credits=credits)
    assert {(pair.first, pair.payer_id) for pair in pairs} == {(0, None), (1, None)}


def drawn(api, person, times=12, **request):
    """The policies that this evaluator meets. A verdict of invalid lets the next be redrawn."""
    names = set()
    for _ in range(times):
        names |= set(api.row(session_id := api.start(person, **request)).names.values())
        person.put(f"/sessions/{session_id}/verdict", {"valid": False})
    return names


def test_the_draw_allows_for_sessions_not_yet_settled(open_api):
    api = open_api((), credit_opening=3, credit_weekly=0)
    owner = api.account("owner", "South Lab")
    for name in ("alpha", "beta"):
        api.policy(name, owner)
    drain(api.runtime, LEDGER)
    people = [api.account(f"evaluator{n}") for n in range(3)]
    sessions = [api.complete(people[0]), api.start(people[1])]
    sessions.append(api.complete(people[0]))
    sessions.append(api.start(people[2]))
    assert [api.row(session).payer_id is not None for session in sessions] == [True] * 3 + [False]
    drain(api.runtime, LEDGER)
    assert api.row(api.complete(people[0])).payer_id is None
    people[1].post(f"/sessions/{sessions[1]}/abandonment")
    assert api.row(api.start(people[0])).payer_id is not None


@pytest.mark.parametrize("backend", ["embedded"])
class TestThePool:
    def test_holds_only_approved_sound_policies_of_the_platform(self, api, person):
        api.policy("unapproved", approve=False)
        api.policy("down", health={"healthy": False})
        api.policy("malformed", health={"format_ok": False})
        api.policy("elsewhere", platform="ALOHA")
        for action in ("pause", "retire", "recheck"):
            api.policy(action)
            api.operator.post(f"/policies/{action}/{action}")
        assert drawn(api, person) == {"alpha", "beta"}

    def test_fits_the_station(self, api):
        api.policy("stereo", health={"needs": "wrist_image_left wrist_image_right"})
        api.policy("two-views", health={"needs": "exterior_image_1_left exterior_image_2_left"})
        person = api.account(station={"external_cameras": 1, "stereo_cameras": False})
        assert drawn(api, person, 6) == {"alpha", "beta"}
        api.operator.post("/policies/beta/retire")
        station = {"external_cameras": 2, "stereo_cameras": False}
        assert drawn(api, person, 6, station=station) == {"alpha", "two-views"}

    def test_leaves_out_own_and_related_labs_but_not_baselines(self, open_api):
        api = open_api(())
        person = api.account()
        api.policy("own", api.account("colleague", "north  LAB"))
        api.policy("baseline", person, baseline=True)
        api.policy("spin-off", api.account("founder", "Spin-off"))
        api.policy("rival", api.account("rival", "South Lab"))
        relation = {"organization": "Spin-off", "other": "North Lab"}
        api.operator.post("/organizations/relations", relation)
        assert drawn(api, person) == {"baseline", "rival"}

    def test_one_lab_can_compare_its_own_with_the_rule_off(self, open_api):
        api = open_api((), conflict_rule="off")
        person = api.account()
        api.policy("old", person)
        api.policy("new", person)
        assert drawn(api, person, 1) == {"old", "new"}

    def test_auto_turns_the_rule_on_with_a_second_lab(self, open_api):
        api = open_api((), conflict_rule="auto")
        person = api.account()
        api.policy("old", person)
        api.policy("new", person)
        assert drawn(api, person, 1) == {"old", "new"}
        rival = api.account("rival", "South Lab")
        api.policy("theirs", rival)
        api.policy("theirs-too", rival)
        assert drawn(api, person) == {"theirs", "theirs-too"}

    def test_the_strict_rule_counts_only_labs_with_no_stake(self, open_api):
        api = open_api(conflict_rule="strict")
        api.policy("own", person := api.account())
        assert "no policy in the pool" in person.post("/sessions", {"instruction": "x"})["notice"]
        assert api.row(api.complete(person)).causes == {"stake"}
        assert api.row(api.complete(api.account("neutral", "South Lab"))).status == "counted"


@pytest.mark.parametrize(
    ("one", "other", "fingerprint", "rivals"),
    [
        ("ws://gpu:8000", "ws://GPU.:8000/", None, False),
        ("ws://localhost", "ws://127.0.0.1:80", None, False),
        ("ws://gpu:8000", "ws://10.0.0.5:8000", "abc", False),
        ("ws://gpu:8000", "ws://10.0.0.5:8000", None, True),
        ("ws://gpu:8000", "ws://gpu:8001", "abc", True),
        ("wss://gateway/a", "wss://gateway/b", None, True),
        ("ws://gpu:8000/a", "ws://gpu:8000/b", "abc", False),
    ],
)
def test_one_server_is_known_under_any_spelling(one, other, fingerprint, rivals):
    first, second = (
        entrant(n)._replace(url=url, fingerprint=fingerprint) for n, url in enumerate((one, other))
    )
    assert first.is_rival_of(second) == rivals


@pytest.mark.parametrize("backend", ["embedded"])
def test_one_server_under_two_names_is_never_drawn_against_itself(open_api):
    api = open_api(())
    for name in ("alpha", "twin"):
        api.policy(name, baseline=True, url="ws://127.0.0.1:10")
    person = api.account()
    assert person.post("/sessions", {"instruction": "x"}, 409)["error"]["code"] == "no_pair"
    api.policy("beta", baseline=True)
    assert all("beta" in api.row(api.complete(person)).names.values() for _ in range(12))
