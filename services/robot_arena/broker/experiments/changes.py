"""What was done to an experiment's rounds, apart from playing each once."""

import json
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import selectinload

from robot_arena.broker.experiments.provenance import setups_of, without_secrets
from robot_arena.broker.sessions.counting import covers
from robot_arena.broker.sessions.visibility import without_emails
from robot_arena.core.database.tables.experiments import Experiment, Round
from robot_arena.core.database.tables.integrity import Void
from robot_arena.core.database.tables.people import Account
from robot_arena.core.database.tables.sessions import Correction, Episode, Hold, Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.experiments import STANDING
from robot_arena.wire.api.experiments import Change
from robot_arena.wire.api.sessions import CorrectionState

CRASHED = Episode.measures["ended"].as_string() == "crashed"
_ROUNDS = select(Round).options(selectinload(Round.session))

# A change's round, and its other fields.
_Found = Iterator[tuple[Round, dict[str, Any]]]
_Author = Callable[[Account | None], str]


def changes_of(db: Transaction, experiment: Experiment, insider: bool) -> list[Change]:
    """In order of round. Only an `insider` sees the lab's e-mail addresses, hosts and paths."""

    def author(account: Account | None) -> str:
        if account is None:
            return "a member"  # Only operators' voids used to have an author.
        if account.organization_id != experiment.organization_id:
            return "operator"
        return account.email if insider else account.pseudonym

    found = (
        *_of_rounds(db, experiment),
        *_of_episodes(db, experiment, author),
        *_of_voids(db, experiment, author),
        *_of_stations(db, experiment, insider),
    )
    return [
        Change(
            round=place.number,
            session_id=place.session.public_id,
            **fields | {"reason": without_emails(fields["reason"])},
        )
        for place, fields in sorted(found, key=lambda each: each[0].number)
    ]


def _when(place: Round, at: datetime | None) -> dict[str, Any]:
    return {"at": at, "after_names": bool(at and place.named_at and at >= place.named_at)}


def _of_rounds(db: Transaction, experiment: Experiment) -> _Found:
    rounds = _ROUNDS.filter_by(experiment_id=experiment.id)
    for place in db.scalars(rounds.where(~STANDING)):
        reason = "Its station left it unfinished."
        yield place, {"kind": "replayed", "reason": reason, "at": place.replayed_at}
    for place in db.scalars(rounds.where(Round.recovered_at.is_not(None))):
        reason = "Its station sent it again, after an older backup was restored."
        yield place, {"kind": "recovered", "reason": reason, "at": place.recovered_at}
    holds = rounds.add_columns(Hold).join(Hold, Hold.session_id == Round.session_id)
    for place, hold in db.execute(holds.where(STANDING)):
        detail = f"An operator {hold.decision} it." if hold.decision else "An operator must decide."
        when = _when(place, hold.decided_at) if hold.decision else {"at": hold.created_at}
        by = hold.decision and "operator"
        yield place, {"kind": "hold", "detail": detail, "reason": hold.detail, "by": by, **when}


def _of_episodes(db: Transaction, experiment: Experiment, author: _Author) -> _Found:
    names = {entry.version_id: entry.name for entry in experiment.entries}
    # Nothing is said of a round's policies until they are named.
    named = _ROUNDS.filter_by(experiment_id=experiment.id).where(Round.named_at.is_not(None))
    episodes = named.add_columns(Episode).join(Episode, Episode.session_id == Round.session_id)
    episodes = episodes.where(Episode.cut_reason.is_not(None) | CRASHED)
    for place, episode in db.execute(episodes.order_by(Episode.cut_reason.is_(None), Episode.id)):
        score = episode.progress if episode.cut_reason else episode.overruled_progress
        fields = {
            "policy": names[episode.version_id],
            "detail": "" if score is None else f"It had scored {score:.0%}.",
            "at": episode.reported_at or place.finished_at,
        }
        if episode.cut_reason:
            by = author(place.session.evaluator)
            yield place, {"kind": "rerun", "reason": episode.cut_reason, "by": by, **fields}
        else:
            yield place, {"kind": "crash", "reason": "The policy failed, and scores 0.", **fields}
    corrections = named.add_columns(Correction).filter(Correction.session_id == Round.session_id)
    applied = corrections.where(Correction.state == CorrectionState.APPLIED)
    for place, made in db.execute(applied.order_by(Correction.id)):
        for label, score in made.after.get("progress", {}).items():
            earlier = made.before["progress"][label]
            was = "no score" if earlier is None else f"{earlier:.0%}"
            fields = {
                "policy": names[place.session.episode(label).version_id],
                "detail": f"From {was} to {score:.0%}.",
                "by": author(made.author),
                **_when(place, made.created_at),
            }
            yield place, {"kind": "correction", "reason": made.reason, **fields}


def _of_voids(db: Transaction, experiment: Experiment, author: _Author) -> _Found:
    own = Round.experiment_id == experiment.id, Round.named_at.is_not(None)
    voids = select(Round, Session, Void).join_from(Round, Session).where(*own).order_by(Void.id)
    of_one = voids.join(Void, Void.session_id == Session.id)
    of_many = voids.join(
        Void,
        (Void.evaluator_id == Session.evaluator_id)
        | (Void.organization_id == Session.organization_id),
    )
    for place, session, void in (*db.execute(of_one), *db.execute(of_many)):
        restored_before = void.restored_at and void.restored_at < session.closed_at
        if covers(void, session) and not restored_before:
            made = {"by": author(void.author), **_when(place, void.created_at)}
            yield place, {"kind": "void", "reason": void.reason, **made}
            if void.restored_at:
                undone = {"by": "operator", **_when(place, void.restored_at)}
                yield place, {"kind": "restore", "reason": void.restore_reason, **undone}


def _of_stations(db: Transaction, experiment: Experiment, insider: bool) -> _Found:
    last: dict[str | None, dict[str, Any]] = {}
    for setup in setups_of(db, experiment):
        stated = _flat(without_secrets(setup.settings | setup.software, hosts=insider))
        if (earlier := last.get(setup.station_id)) is not None:
            changed = (name for name in earlier | stated if earlier.get(name) != stated.get(name))
            detail = " ".join(
                f"{name}: from {earlier.get(name, 'unset')} to {stated.get(name, 'unset')}."
                for name in changed
            )
            fields = {"detail": detail[:2000], "at": setup.created_at}
            yield setup.round, {"kind": "settings", "reason": "The station changed.", **fields}
        last[setup.station_id] = stated


def _flat(settings: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """Each setting's value as text, under a name such as `robot.port`."""
    flat: dict[str, str] = {}
    for name, value in settings.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{name}.")
        elif value is not None:
            flat[prefix + name] = json.dumps(value, ensure_ascii=False)
    return flat
