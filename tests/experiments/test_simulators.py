"""The file that `arena experiment new` writes, in several jobs and with fewer videos."""

import psutil
import pytest
import yaml

from robot_arena.cli.experiments.new import new
from robot_arena.evaluator.driver import Driver
from robot_arena.evaluator.errors import EvaluationError
from tests.evaluator.test_rollouts import Slider

pytestmark = pytest.mark.parametrize("backend", ["embedded"])


def write_template(bench, **keys):
    bench.path.unlink()
    new(bench.path)
    bench.path.write_text(yaml.safe_dump(yaml.safe_load(bench.path.read_text()) | keys))


def rounds_of(bench, experiment):
    return bench.arena.api.operator.get(f"/experiments/{experiment.experiment_id}/rounds")["items"]


def scores(bench, experiment):
    return [
        (each["conditions"], each["seed"], [(e["progress"], e["steps"]) for e in each["episodes"]])
        for each in rounds_of(bench, experiment)
    ]


@pytest.mark.slow
def test_jobs_share_the_rounds_and_give_the_same_scores(bench):
    def play(name, jobs):
        write_template(bench, name=name, seed=3, goal="estimate", budget=36)
        return scores(bench, bench.run(jobs=jobs, load_driver=Driver.load))

    def wait_for_the_other(status):
        while not list(folder.glob("*/*/session.json")):
            bench.work()

    alone, folder = play("alone", 1), bench.path.with_name("pick-sessions")
    (folder / "sent").rename(bench.path.with_name("sent-alone"))
    bench.person.between_rounds = wait_for_the_other

    assert play("together", 2) == alone and len(alone) == 18
    assert {yaml.safe_load(p.read_text())["job"] for p in folder.glob("sent/*/*.json")} == {1, 2}
    assert {result[0] for _, _, results in alone for result in results} == {0, 1}


@pytest.mark.slow
def test_a_job_that_dies_ends_the_run_and_fewer_jobs_go_on(bench):
    def kill_the_other(status):
        while not any('"job": 2' in p.read_text() for p in folder.glob("pending/*/session.json")):
            pass
        (job,) = [p for p in psutil.Process().children() if p.cmdline()[-1].endswith(".jobs")]
        job.kill()
        bench.person.between_rounds = bool

    folder, bench.person.between_rounds = bench.path.with_name("pick-sessions"), kill_the_other
    write_template(bench, goal="estimate", budget=12)
    with pytest.raises(EvaluationError, match="a job stopped"):
        bench.run(jobs=2, load_driver=Driver.load)
    experiment = bench.run(jobs=1, load_driver=Driver.load)

    assert (experiment.rollouts, bench.statuses(), bench.pending()) == (12, ["scored"] * 6, [])


def test_a_real_robot_has_one_job(bench):
    bench.robot = Slider()
    with pytest.raises(EvaluationError, match="--jobs is for a simulator"):
        bench.run(jobs=2)


@pytest.mark.parametrize(("videos", "kept"), [("Some", [1, 2, 3]), (False, [])])
def test_a_simulator_keeps_only_the_videos_that_are_wanted(bench, videos, kept):
    station = {"robot": "tests.experiments.bench:Simulator", "max_steps": 1, "videos": videos}
    bench.write(station=station, budget=8)
    bench.run()

    files = [bench.arena.files(session) for session in bench.arena.sessions()]
    assert [number for number, each in enumerate(files, 1) if "A/front" in each] == kept
    assert len(files) == 4 and all("A/trajectory" in each for each in files)
