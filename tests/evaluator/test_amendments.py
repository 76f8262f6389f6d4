"""Changing a score and running a rollout again, in a session of the arena."""

import pytest
from sqlalchemy import func, select

from robot_arena.core.database.tables.sessions import Episode, Upload
from robot_arena.evaluator.console import (
    Annotate,
    ChangePreference,
    ChangeScore,
    ChangeTask,
    RunAgain,
)
from robot_arena.evaluator.policy import RolloutCut
from tests.evaluator.console import Console


def raising(error):
    def throw():
        raise error

    return throw


def attempts(arena):
    """Each attempt's label, progress, reason and number of files."""
    rows = (
        select(Episode.label, Episode.progress, Episode.cut_reason, func.count(Upload.id))
        .outerjoin(Upload)
        .group_by(Episode.id)
        .order_by(Episode.label, Episode.attempt)
    )
    with arena.runtime.database.read() as db:
        return [tuple(row) for row in db.execute(rows)]


def cut_once_at(station, step):
    cuts = [RolloutCut("The page went silent.")]

    def wants_stop():
        if len(station.robot.actions) == step and cuts:
            raise cuts.pop()

    station.person.wants_stop = wants_stop


def test_a_sent_score_is_changed_and_a_sent_rollout_run_again(arena, station):
    person = station.person

    def spoil():
        person.scores["A"] = 60
        person.before["valid"] = rescore
        raise RunAgain("A", "a cable\0 caught")

    def rescore():
        person.scores["B"] = 40
        raise ChangeScore("B")

    person.before["reason"] = spoil
    station.run(arena, max_steps=2)

    assert attempts(arena) == [
        ("A", 1, "a cable  caught", 4),
        ("A", 0.6, None, 4),
        ("B", 0.4, None, 4),
    ]
    assert arena.sessions()[0].status == "counted"
    assert person.asked[-9:] == [
        "reason", "scene", "ready A", "progress A", "preference", "reason", "valid", "progress B",
        "valid",
    ]  # fmt: skip


def test_a_changed_score_is_checked_against_the_preference(arena, station):
    def rescore():
        person.scores["B"], person.scores["A"] = 90, 10
        person.before["valid"] = raising(ChangeScore("A"))
        raise ChangeScore("B")

    person = station.person
    person.before = {"reason": raising(ChangePreference()), "valid": rescore}
    station.run(arena, max_steps=1)

    assert person.asked[-9:] == [
        "reason", "preference", "reason", "valid", "progress B", "valid", "progress A",
        "reconsider", "valid",
    ]  # fmt: skip


def test_a_mistyped_task_is_left_and_a_note_is_sent(arena, station):
    station.person.before = {
        "ready A": raising(ChangeTask()),
        "ready B": raising(Annotate("A", {"note": "slow start", "seconds": 0.05})),
        "preference": raising(ChangeTask()),
    }
    station.run(arena, sessions=2, max_steps=1)

    left, played = arena.sessions()
    assert (left.status, played.status) == ("abandoned", "counted")
    assert played.episodes[0].measures.items() >= {"note": "slow start", "seconds": 0.05}.items()


@pytest.mark.parametrize("continues", [True, False])
def test_a_cut_rollout_is_scored_and_kept_whether_or_not_it_is_run_again(arena, station, continues):
    cut_once_at(station, 2)
    station.person.continues = continues
    station.run(arena, max_steps=3)

    assert attempts(arena)[0] == ("A", 1, "The page went silent.", 4)
    assert arena.sessions()[0].status == ("counted" if continues else "abandoned")
    assert station.person.asked[2:5] == ["ready A", "progress A", "go on"]
    assert station.robot.calls[1:5] == ["joint_velocity", "act", "act", "stop"]
    assert continues or station.robot.calls[5:] == ["close"]


def test_stopping_the_station_in_a_rollout_is_on_record(arena, station):
    station.person.wants_stop = raising(KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        station.run(arena, max_steps=2)
    station.person.wants_stop = lambda: None
    station.run(arena, sessions=0, max_steps=2)

    assert attempts(arena)[0] == ("A", None, "The station was stopped during the rollout.", 0)
    assert arena.sessions()[0].status == "counted"


@pytest.mark.slow
def test_the_terminal_takes_one_key_and_changes_at_any_question(arena, station):
    with Console(station.configure(arena, max_steps=1)) as console:
        for question, answer in [
            ("clear", ""), ("task", "wave"), ("ready A", "/again"), ("ready A", ""),
            ("progress A", "/again"), ("spoiled", "the cup fell"), ("progress A", "F"),
            ("clear", ""), ("ready A", ""), ("progress A", "20"), ("ready B", "/score b"),
            ("ready B", "/score a"), ("progress A", "s"), ("ready B", ""), ("progress B", "f"),
            ("preference", "a"), ("reason", "/score A 5"), ("reason", "A did it"), ("valid", ""),
            ("task", ""),
        ]:  # fmt: skip
            assert console.question() == question
            console.type(answer)
        assert console.question() is None

    assert [row[:3] for row in attempts(arena)] == [
        ("A", 0, "the cup fell"), ("A", 1, None), ("B", 0, None),
    ]  # fmt: skip
