import pytest
from sqlalchemy import text

from benchmarks.population import populate
from robot_arena.ranking.inputs import _take


@pytest.mark.parametrize("backend", ["servers"])
def test_a_first_snapshot_does_not_read_its_own_rows_again_for_each_session(runtime):
    populate(runtime, 300)
    scans = text("SELECT seq_scan FROM pg_stat_xact_user_tables WHERE relname = 'comparisons'")
    with runtime.database.write() as db:
        assert _take(db, runtime.settings, "DROID", None)
        assert db.scalar(scans) < 10
