"""A released database whose policies run on DROID and on a name that had no limits."""

import gzip
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import select

from robot_arena.core.database.tables.policies import Policy
from robot_arena.core.database.tables.relay import PolicyHealth
from tests.support.api import Api
from tests.support.fixture_arena import FIXTURES
from tests.support.platforms import ARM_FILE


@pytest.mark.parametrize("backend", ["embedded"])
def test_another_platform_keeps_its_results_and_leaves_the_pool(stores, open_runtime):
    (home := stores["home"]).mkdir()
    released = gzip.decompress((FIXTURES / "schema-0002" / "arena.db.gz").read_bytes())
    (home / "arena.db").write_bytes(released)
    with closing(sqlite3.connect(home / "arena.db")) as database, database:
        database.execute("UPDATE policies SET platform = 'ARM' WHERE name != 'alpha'")
        database.execute("UPDATE sessions SET platform = 'ARM'")
        database.execute(
            "UPDATE policy_health SET external_cameras = 1, wrist_camera = 0, stereo_cameras = 1"
        )

    api = Api(open_runtime())

    with api.runtime.database.read() as db:
        needs = db.scalar(select(PolicyHealth.needs).join(Policy).filter_by(name="alpha"))
    assert needs == "exterior_image_1_left exterior_image_1_right"
    policies = {each["name"]: each for each in api.operator.get("/policies")["items"]}
    assert [name for name in policies if policies[name]["in_pool"]] == ["alpha"]
    assert "arena platform add" in policies["beta"]["server"]["error"]
    assert len(api.visitor.get("/sessions", platform="arm")["items"]) == 14
    api.account("new").post("/sessions", {"instruction": "stack", "platform": "arm"}, 409)
    assert api.operator.put("/platforms/arm", ARM_FILE)["description"]
