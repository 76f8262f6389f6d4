"""One repeated command that tests what is new against the champion."""

import shutil

import pytest

from robot_arena.evaluator.errors import EvaluationError
from robot_arena.experiments.series import NothingNew
from tests.evaluator.test_rollouts import GREETING
from tests.experiments.test_running import interrupted

pytestmark = pytest.mark.parametrize("backend", ["embedded"])


def train(folder, step, score):
    """Writes a checkpoint, and points `last` at it as a training run does."""
    (folder / step).mkdir(exist_ok=True)
    (folder / step / "weights.py").write_text(f"def act(_):\n    return [[{score}, 0]]  # {step}")
    (folder / "last").unlink(missing_ok=True)
    (folder / "last").symlink_to(step)


@pytest.fixture
def series(bench, tmp_path):
    train(tmp_path, "shipped", 0)
    policies = {"shipped": "shipped", "new": "last"}
    policies = {name: {"function": f"{at}/weights.py:act"} for name, at in policies.items()}
    # YAML's own order of keys is not kept here, so the baseline is named.
    bench.write(policies=policies, series=True, baseline="shipped", budget=30)
    return bench


def test_a_winner_is_found_by_its_path_and_checked_by_its_fingerprint(series, tmp_path):
    with pytest.raises(NothingNew, match="The champion is shipped"):
        series.run()
    train(tmp_path, "100", 1)
    first = series.run()
    with pytest.raises(NothingNew, match="The champion is new"):
        series.run()

    assert (first.name, first.goal, first.answer, first.best) == (
        "pick",
        "beats_baseline",
        "yes",
        "new",
    )
    train(tmp_path, "200", 0)
    shutil.move(tmp_path / "100", tmp_path / "moved")
    with pytest.raises(EvaluationError, match=r"the champion new is gone.*Nothing is promoted"):
        series.run()
    shutil.copytree(tmp_path / "200", tmp_path / "100")
    with pytest.raises(EvaluationError, match="the champion new was overwritten"):
        series.run()
    shutil.copytree(tmp_path / "moved", tmp_path / "100", dirs_exist_ok=True)
    second = series.run()

    assert (second.name, second.baseline, second.answer) == ("pick-2", "new (pick)", "no")
    assert [each.source["folder"][-3:] for each in second.provenance.policies] == ["100", "200"]
    with pytest.raises(NothingNew, match=r"The champion is new \(pick\)"):
        series.run()


def test_a_challenge_goes_on_with_the_weights_that_it_began_with(series, tmp_path):
    train(tmp_path, "100", 1)
    interrupted(series, "ready B")
    train(tmp_path, "200", 0.5)
    series.person.before["note"] = lambda: series.arena.api.operator.post(
        f"/experiments/{series.person.entry.record.experiment}/stop", {}
    )
    first = series.run()

    assert first.name == "pick" and first.provenance.policies[1].source["folder"].endswith("100")
    interrupted(series, "ready A")
    (latest, _) = series.arena.api.operator.get("/experiments")["items"]
    assert (latest["name"], latest["baseline"]) == ("pick-2", "shipped")


def test_a_server_is_new_when_its_fingerprint_is(bench):
    bench.write(series=True, baseline="oak", budget=2)
    assert bench.run().name == "pick"
    with pytest.raises(NothingNew):
        bench.run()
    bench.servers["elm"].greeting = GREETING | {"fingerprint": "retrained"}
    assert bench.run().name == "pick-2"
    bench.servers["oak"].greeting = GREETING | {"fingerprint": "retrained too"}
    with pytest.raises(EvaluationError, match="the champion oak is no longer"):
        bench.run()
