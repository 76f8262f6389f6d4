"""Experiments that the release with schema 0010 stored open whole, and go on.

Its own code wrote `tests/fixtures/release-0010`. `pick` was killed in its fifth round, with one of
two rollouts sent, and `station.zip` is its station's folder. `changed` has a crash, a correction
and a void, and an operator published it. `expected.json` is what that release showed.
"""

import gzip
import json
import re
from zipfile import ZipFile

import pytest
from sqlalchemy import select

from robot_arena.core.backup.restoring import restore
from robot_arena.core.database.tables.experiments import Experiment
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from robot_arena.stats import compare
from tests.evaluator.arena import Arena
from tests.experiments.bench import Bench
from tests.support.api import Api
from tests.support.fixture_arena import FIXTURES, consumers
from tests.support.rows import drain
from tests.support.schema import differences_from_the_code
from tests.support.waiting import free_port

FOLDER = FIXTURES / "release-0010"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.fixture
def upgraded(backend, stores, open_runtime):
    """On SQLite the database is migrated in place. PostgreSQL is migrated as the backup loads."""
    if backend == "embedded":
        with ZipFile(FOLDER / "backup.zip") as archive:
            archive.extractall(stores["home"], [n for n in archive.namelist() if "objects/" in n])
        database = gzip.decompress((FOLDER / "arena.db.gz").read_bytes())
        (stores["home"] / "arena.db").write_bytes(database)
    else:
        with (FOLDER / "backup.zip").open("rb") as file:
            restore(bare := Runtime.open(Settings(**stores)), file)
        bare.database.engine.dispose()
    return open_runtime()


def test_each_shows_what_it_did_and_only_the_one_published_on_purpose_is_public(upgraded):
    assert differences_from_the_code(upgraded) == []
    api = Api(upgraded)
    for analysed_again in (False, True):
        shown = {name: api.operator.get(f"/experiments/{e['id']}") for name, e in EXPECTED.items()}
        for name, before in EXPECTED.items():
            result = shown[name]["result"]
            assert {line["policy"]: line["mean"] for line in result["policies"]} == before["means"]
            assert all(result[key] == before[key] for key in ("best", "rollouts", "decided_at"))
            assert shown[name]["current"] == analysed_again
        drain(upgraded, *consumers())
    assert [each["name"] for each in api.visitor.get("/experiments")["items"]] == ["changed"]
    changes = [
        (each["kind"], each["by"], each["after_names"]) for each in shown["changed"]["changes"]
    ]
    corrected = ("correction", "north@example.org", True)
    assert changes == [("crash", None, False), corrected, ("void", "a member", True)]
    table = api.operator.send("GET", f"/experiments/{EXPECTED['changed']['id']}/export").text
    assert ",ash,0.75,0.0," in table and ",oak,,1.0," in table


def test_its_export_gives_the_same_answer():
    result = compare(FOLDER / "decided.csv")
    assert (result.best, result.decided_at) == ("oak", EXPECTED["decided"]["decided_at"])


@pytest.mark.slow
def test_the_station_goes_on_in_mid_round_with_the_same_tasks(upgraded, open_runtime, tmp_path):
    with ZipFile(FOLDER / "station.zip") as archive:
        archive.extractall(tmp_path / "pick-sessions")
    (record,) = tmp_path.glob("pick-sessions/pending/*/session.json")
    # As on one machine, the relay has since moved to another port.
    record.write_text(re.sub(r"(?<=127.0.0.1:)\d+", str(free_port()), record.read_text()))
    with Arena(open_runtime) as arena:
        bench = Bench(arena, tmp_path)
        with upgraded.database.write() as db:
            # Its servers listened on other ports.
            for entry in db.scalars(select(Experiment).filter_by(name="pick")).one().entries:
                entry.identity = {"url": bench.servers[entry.name].url}
        bench.write(tasks=["stack", "wipe", "pour"], budget=12)
        ended = bench.run()
        rounds = arena.api.operator.get(f"/experiments/{ended.experiment_id}/rounds")["items"]
    assert (ended.experiment_id, ended.rollouts) == (EXPECTED["pick"]["id"], 12)
    assert [each["task"] for each in rounds] == EXPECTED["pick"]["tasks"]
    assert len(bench.robot.actions) == 3 * 2
    assert all(e["steps"] == 2 and e["videos"] for each in rounds for e in each["episodes"])
    assert "replayed" not in [change.kind for change in ended.changes]
