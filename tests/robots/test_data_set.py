"""An experiment's rollouts, written and read back by LeRobot."""

import json
import subprocess

import numpy as np
import pytest
from sqlalchemy import func, select

from robot_arena.core.database.tables.sessions import Upload
from robot_arena.datasets.export import DataSetError, Selection, write_data_set
from robot_arena.evaluator import Observation
from robot_arena.wire.client import ArenaClient
from tests.experiments.bench import Simulator
from tests.experiments.conftest import bench, open_bench  # noqa: F401

STEPS = 4


class Filmed(Simulator):
    """Its picture and its second joint show the step."""

    def reset(self):
        self.position, self.step = np.zeros(2), 0

    def observe(self):
        picture = np.full((64, 96, 3), 40 + 50 * self.step, np.uint8)
        return Observation(images={"front": picture}, position=[self.position[0], self.step / 100])

    def act(self, action):
        super().act(action)
        self.step += 1


@pytest.fixture
def export(bench, tmp_path):  # noqa: F811
    bench.robot = Filmed()
    bench.servers["oak"].reply = {"actions": [[1, 0.1 * step] for step in range(STEPS)]}
    bench.write(
        station={"robot": "tests.experiments.bench:Simulator", "max_steps": STEPS},
        tasks=[{"instruction": "stack the {thing}", "scenes": {"thing": ["cup", "box"]}}],
        budget=8,
    )
    experiment, client = bench.run(), ArenaClient(bench.arena.url, bench.token)

    def export(python=None, **selection):
        return write_data_set(client, experiment, tmp_path / "data", python, Selection(**selection))

    return export


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_lerobot_reads_what_the_robot_did_and_trains_on_it(
    bench,  # noqa: F811
    export,
    tmp_path,
    lerobot_python,
    stand_ins,
):
    oak = next(n for n, row in enumerate(bench.episodes()) if row[2] == "oak")
    with bench.arena.runtime.database.write() as db:
        videos = select(Upload).filter_by(kind="front").order_by(Upload.id)
        db.scalars(videos).all()[oak].taken_down_at = func.now()

    said = export(lerobot_python, min_score=1)

    assert "Wrote 3 rollouts" in said and "Left out: 1 whose videos" in said
    command = [lerobot_python, "-m", "read_data_set", tmp_path / "data"]
    read = json.loads(subprocess.check_output(command).splitlines()[-1])
    assert len(read["rows"]) == 3 * STEPS and read["losses"][-1] < read["losses"][0]
    assert {row["condition.thing"] for row in read["rows"]} == {"cup", "box"}
    actions = np.reshape(bench.robot.actions, (-1, STEPS, 2))[oak]
    for number, row in enumerate(read["rows"]):
        step = number % STEPS
        assert row["observation.images.front"] == pytest.approx(40 + 50 * step, abs=5)
        before = actions[step - 1][0] if step else 0
        assert row["observation.state"] == pytest.approx([before, step / 100])
        assert row["action"] == pytest.approx(actions[step])
        assert (row["policy"], row["score"]) == ("oak", 1)
        assert row["task"] == f"stack the {row['condition.thing']}"


def test_a_refusal_leaves_nothing_and_overwrites_nothing(export, tmp_path):
    before = {*tmp_path.iterdir()}
    for selection, message in [
        ({"policies": ["ash"]}, "the policies are .*, not ash"),
        ({"policies": ["elm"], "min_score": 1}, "there is no rollout to write"),
        ({"conditions": ["thing=hat"]}, "there is no rollout to write"),
        ({}, r"give --python an environment with `lerobot\[dataset\]`"),
    ]:
        with pytest.raises(DataSetError, match=message):
            export(**selection)
    assert {*tmp_path.iterdir()} == before

    (tmp_path / "data").mkdir()
    with pytest.raises(DataSetError, match="data exists"):
        export()


def test_rollouts_without_videos_do_not_become_a_data_set_without_images(bench, tmp_path):  # noqa: F811
    station = {"robot": "tests.experiments.bench:Simulator", "max_steps": 2, "videos": "none"}
    bench.write(station=station, budget=2)
    experiment, client = bench.run(), ArenaClient(bench.arena.url, bench.token)
    with pytest.raises(DataSetError, match=r"Left out: 2 whose videos.*--no-videos"):
        write_data_set(client, experiment, tmp_path / "data")
