from benchmarks import faults
from tests.support import servers


def test_nothing_is_lost_when_each_service_and_store_fails_once():
    servers.require("initdb", "postgres", "redis-server", "garage")
    outcome = faults.run(sessions=88, rounds=1, seed=0, event_lease_seconds=5)
    assert (outcome.sessions, len(outcome.faults)) == (88, 11)
    assert outcome.retries > 0
    assert {claim: found for claim, found in outcome.problems.items() if found} == {}
