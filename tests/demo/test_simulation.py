import os
import subprocess
import sys
from dataclasses import replace
from random import Random

import pytest

from robot_arena.core.database.tables.facts import SIMULATED, Fact
from robot_arena.demo import simulation
from robot_arena.demo.cast import ENTRANTS, LABS
from robot_arena.demo.evaluators import SimulatedEvaluator
from robot_arena.demo.policies import SimulatedPolicy
from robot_arena.demo.simulation import run
from robot_arena.evaluator.config import read_config
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.ingest import tasks as ingest
from robot_arena.reports.labelling.categories import load_categories
from robot_arena.robots.simulated.robot import SimulatedRobot
from robot_arena.stats import rank
from robot_arena.stats.audit import audit
from tests.demo.rehearsal import rehearse, roll_out
from tests.evaluator.arena import Arena
from tests.support.api import OPERATOR_TOKEN, Caller
from tests.support.rows import drain
from tests.support.waiting import wait_for

RUN = """
import pathlib, sys
from robot_arena.demo.simulation import run
run(sys.argv[1], sys.argv[2], pathlib.Path(sys.argv[3]))
"""


@pytest.fixture
def backend():
    return "embedded"


@pytest.fixture(scope="module")
def table():
    return rehearse(simulation.BRISK_SESSIONS, seed=1)


@pytest.mark.parametrize("camera", ["left", "right"])
def test_a_policy_that_never_slips_does_every_task_from_its_image(camera):
    random, flawless = Random(0), replace(ENTRANTS[-1], skill=1 - 1e-9, snaps=False)
    robot = SimulatedRobot({camera: ""}, seed=0)
    person = SimulatedEvaluator(LABS[0], robot, random)
    for _ in range(60):
        task = person.task()
        person.ready("A")
        roll_out(SimulatedPolicy(flawless, random), robot, person, task)
        assert person.score("A").progress == 100, task


def test_honest_labs_recover_the_order_of_skill(table):
    board = rank(table[table.organization != LABS[-1].name], method="davidson", min_comparisons=10)
    assert [row["policy"] for row in board.to_dict()["policies"]] == [
        each.name for each in ENTRANTS
    ]


def test_tasks_and_reasons_vary(table):
    assert table.instruction.map(load_categories().by_wording).nunique() >= 6
    assert table.instruction.nunique() > 120 and table.feedback.nunique() > 180
    assert set(table.preference) == {"A", "B", "TIE"}


def test_the_audit_finds_the_dishonest_lab_and_no_other(table):
    for sessions in range(20, len(table) + 1, 20):
        findings = audit(table[:sessions], boards=False).findings
        assert {finding.organization for finding in findings} <= {LABS[-1].name}
    assert (findings[0].organization, findings[0].policy) == (LABS[-1].name, LABS[-1].favourite)


def test_the_demo_slows_down_and_ends_and_a_restart_does_not_rush_again():
    turns = list(simulation.schedule(0))
    labs = [lab for together, _ in turns for lab in together]
    assert labs == list(LABS) * (simulation.LAST_SESSION // len(LABS))
    assert turns[0] == (list(LABS), 0)
    assert list(simulation.schedule(500)) == turns[500 - simulation.LAST_SESSION :]
    assert {pause for _, pause in simulation.schedule(500)} == {simulation.GENTLE_SECONDS}


def test_the_demo_refuses_a_real_arena(open_runtime, tmp_path):
    with Arena(open_runtime) as arena, pytest.raises(EvaluationError, match="a real arena"):
        run(arena.url, OPERATOR_TOKEN, tmp_path)
    assert not arena.api.operator.get("/policies")["items"]


@pytest.mark.slow
def test_the_demo_runs_over_the_network_and_resumes_after_a_kill(open_runtime, tmp_path):
    def counted():
        return [session for session in arena.sessions() if session.status == "counted"]

    def run_until(sessions):
        command = [sys.executable, "-c", RUN, arena.url, OPERATOR_TOKEN, tmp_path]
        with subprocess.Popen(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}) as demo:
            try:
                wait_for(lambda: demo.poll() or len(counted()) >= sessions, 140)
                assert demo.poll() is None
            finally:
                demo.kill()
        return {
            role: (tmp_path / f"{role}-token").read_text() for role in ("submitter", "evaluator")
        }

    with Arena(open_runtime, conflict_rule="off") as arena:
        with arena.runtime.database.write() as db:
            db.add(Fact(name=SIMULATED, value="true"))
        tokens = run_until(2)
        # As if it had been killed between making an account and saving its secrets.
        (tmp_path / "accounts" / f"{LABS[1].email('evaluator')}.json").unlink()
        assert run_until(len(counted()) + 5) == tokens

    before = len(counted())
    drain(arena.runtime, ingest.CONSUMER)
    arena.work()
    assert len(counted()) == before and len({each.organization_id for each in counted()}) >= 3
    assert not any(session.causes or session.failed_label for session in arena.sessions())
    for session in counted():
        episodes = arena.api.visitor.get(f"/sessions/{session.public_id}")["episodes"]
        assert [{video["state"] for video in each["videos"]} for each in episodes] == [
            {"ready"}
        ] * 2
    for role, token in tokens.items():
        assert Caller(arena.api.app, token.strip()).get("/account")["roles"] == [role]
    assert len(arena.api.visitor.get("/policies")["items"]) == len(ENTRANTS)
    guest = read_config(tmp_path / "station.yaml")
    assert (guest.arena, guest.robot) == (arena.url, "simulated")
    assert arena.api.start(Caller(arena.api.app, guest.code))
