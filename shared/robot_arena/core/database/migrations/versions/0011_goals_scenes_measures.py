"""Episodes' measures, and experiments' goals, scenes, series and provenance.

Experiments that were published only by being started become private, and all are analysed again.
"""

import secrets
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

INT = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)

LEFT_OUT = "('voided', 'rejected', 'held', 'incomplete')"
ROUNDS = "experiment_rounds JOIN sessions ON sessions.id = session_id"
OWN_ROUNDS = f"{ROUNDS} WHERE experiment_id = experiments.id AND replayed_at IS NULL"


def upgrade() -> None:
    _add_columns()
    _add_indexes_and_setups()
    _move_measures()
    _fill_in_rounds()
    _fill_in_experiments()
    # An event from before there were versions is for the first, which has the policy's id.
    due = _rows("SELECT id, payload FROM outbox WHERE name = 'report.due'", payload=sa.JSON)
    payloads = {id: p | {"version_id": p.get("version_id") or p["policy_id"]} for id, p in due}
    _set("outbox", "id", "payload", sa.JSON(), payloads)
    # Nothing could overlap before.
    op.execute("UPDATE policy_health SET execution = 'wait' WHERE config IS NOT NULL")
    op.execute(
        "UPDATE policy_versions SET execution = 'wait'"
        " WHERE id IN (SELECT version_id FROM episodes WHERE ticket IS NOT NULL)"
    )
    op.execute(
        "UPDATE voids SET author_id = (SELECT actor_id FROM operator_log WHERE action = 'void'"
        " AND subject LIKE 'void ' || voids.id || ':%' ORDER BY operator_log.id LIMIT 1)"
    )


def _add_columns() -> None:
    _add("episodes", sa.JSON(), "measures", default="{}")
    _add("policies", sa.JSON(), "playback")
    _add("policy_versions", sa.Text(), "execution")
    _add("policy_health", sa.Text(), "execution")
    # Alembic would rebuild the table to add a reference on SQLite, which can add it in place.
    key = "CONSTRAINT fk_voids_author_id REFERENCES accounts (id)"
    op.execute(f"ALTER TABLE voids ADD author_id {INT.compile(op.get_bind().dialect)} {key}")

    _add("experiments", sa.Text(), "goal", default="best")
    _add("experiments", sa.Text(), "secret", default="")
    _add("experiments", sa.Text(), "series", "arena_version", "paused_for")
    _add("experiments", sa.Double(), "threshold", "max_seconds")
    _add("experiments", sa.Boolean(), "manual", default=sa.false())
    _add("experiments", sa.Boolean(), "blind", default=sa.true())
    _add("experiments", sa.JSON(), "failures", default="[]")
    _add("experiments", INT, "awaited_revision", "rollouts_used", "rollouts_scored", default="0")
    _add("experiments", TIME, "last_round_at")
    op.execute("ALTER TABLE experiment_entries RENAME COLUMN source TO identity")
    _add("experiment_entries", sa.JSON(), "details", default="{}")
    _add("experiment_rounds", sa.Text(), "task", default="")
    _add("experiment_rounds", sa.Text(), "scene")
    _add("experiment_rounds", sa.JSON(), "conditions", default="{}")
    _add("experiment_rounds", sa.JSON(), "named_scores")
    _add("experiment_rounds", INT, "job", default="1")
    _add("experiment_rounds", TIME, "finished_at", "named_at", "recovered_at")
    _add("experiment_analyses", sa.Text(), "answer", "pick", "badge")
    _add("experiment_analyses", INT, "policies_left")


def _add_indexes_and_setups() -> None:
    op.drop_index("ix_sessions_open", "sessions")
    _index("ix_sessions_open", "sessions", ["evaluator_id"], "state = 'open'")
    alone = "state = 'open' AND kind != 'round'"
    _index("ix_sessions_one_open", "sessions", ["evaluator_id"], alone, unique=True)
    op.create_index("ix_experiments_series", "experiments", ["series"])
    rounds, unfinished = "experiment_rounds", "finished_at IS NULL AND replayed_at IS NULL"
    _index(f"ix_{rounds}_unfinished", rounds, ["experiment_id"], unfinished)
    _index(f"ix_{rounds}_scene", rounds, ["scene", "session_id"], "scene IS NOT NULL")
    op.create_table(
        "experiment_setups",
        sa.Column("id", INT, primary_key=True),
        sa.Column("experiment_id", INT, sa.ForeignKey("experiments.id"), nullable=False),
        sa.Column("station_id", sa.Text()),
        sa.Column("session_id", INT, sa.ForeignKey(f"{rounds}.session_id"), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.Column("software", sa.JSON(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Index("ix_experiment_setups_experiment_id_station_id", "experiment_id", "station_id"),
    )


def _move_measures() -> None:
    crashed = (
        "EXISTS (SELECT 1 FROM rollouts WHERE failed_at IS NOT NULL AND observed AND progress = 0"
        " AND session_id = episodes.session_id AND label = episodes.label"
        " AND attempt = episodes.attempt)"
    )
    episodes = f"SELECT id, steps, rate, CASE WHEN {crashed} THEN 'crashed' END FROM episodes"
    measures = {
        id: {k: v for k, v in zip(("steps", "rate", "ended"), values, strict=True) if v is not None}
        for id, *values in _rows(episodes)
    }
    _set("episodes", "id", "measures", sa.JSON(), {id: m for id, m in measures.items() if m})
    op.drop_column("episodes", "steps")
    op.drop_column("episodes", "rate")


def _fill_in_rounds() -> None:
    own = "FROM sessions WHERE sessions.id = session_id"
    op.execute(
        f"UPDATE experiment_rounds SET task = (SELECT instruction {own}),"
        f" finished_at = (SELECT closed_at {own} AND (status = 'scored' OR status IN {LEFT_OUT})),"
        f" named_at = (SELECT closed_at {own} AND status IN ('scored', 'voided'))"
    )
    named = "session_id IN (SELECT session_id FROM experiment_rounds WHERE named_at IS NOT NULL)"
    scores: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    standing = f"SELECT session_id, label, progress FROM episodes WHERE {named}"
    for session_id, label, progress in _rows(f"{standing} AND cut_reason IS NULL"):
        scores[session_id][label] = progress
    # Every correction came after its round was named, so undo them, the latest first.
    applied = f"SELECT session_id, before FROM corrections WHERE {named} AND state = 'applied'"
    for session_id, before in _rows(f"{applied} ORDER BY id DESC", before=sa.JSON):
        scores[session_id] |= before.get("progress", {})
    _set("experiment_rounds", "session_id", "named_scores", sa.JSON(), scores)


def _fill_in_experiments() -> None:
    rollouts = f"SELECT coalesce(sum(rollouts), 0) FROM {OWN_ROUNDS} AND status"
    op.execute(
        f"UPDATE experiments SET rollouts_used = ({rollouts} NOT IN {LEFT_OUT}),"
        f" rollouts_scored = ({rollouts} = 'scored'),"
        f" last_round_at = (SELECT max(finished_at) FROM {OWN_ROUNDS}),"
        " revision = revision + 1, awaited_revision = revision + 1"
    )
    # Only operators' publications were logged. A member's is certain only on a shared arena.
    logged = "SELECT subject FROM operator_log WHERE action = 'experiment.publish'"
    on_purpose = f"public_id IN ({logged})"
    if op.get_bind().dialect.name == "postgresql":
        on_purpose += (
            " OR author_id IN (SELECT id FROM accounts WHERE NOT operator) AND NOT EXISTS (SELECT 1"
            " FROM policies WHERE starts_with(name, public_id || '/')"
            " AND url ~ '//(127|localhost)')"
        )
    op.execute(f"UPDATE experiments SET published = published AND ({on_purpose})")
    op.execute("UPDATE experiment_analyses SET answer = 'yes' WHERE best IS NOT NULL")
    ids = [id for (id,) in _rows("SELECT id FROM experiments")]
    _set("experiments", "id", "secret", sa.Text(), {id: secrets.token_hex(32) for id in ids})
    at = datetime.now(UTC)
    event = {"consumer": "ranking", "name": "experiment.changed", "trace_id": "", "attempts": 0}
    outbox = sa.table(
        "outbox",
        *map(sa.column, event),
        sa.column("payload", sa.JSON),
        sa.column("created_at", TIME),
        sa.column("due_at", TIME),
    )
    event |= {"created_at": at, "due_at": at}
    op.bulk_insert(outbox, [event | {"payload": {"experiment_id": id}} for id in ids])


def _add(table: str, kind: Any, *names: str, default: Any = None) -> None:
    for name in names:
        op.add_column(
            table, sa.Column(name, kind, nullable=default is None, server_default=default)
        )


def _index(name: str, table: str, columns: list[str], where: str, unique: bool = False) -> None:
    only = sa.text(where)
    op.create_index(name, table, columns, unique=unique, sqlite_where=only, postgresql_where=only)


def _rows(query: str, **types: Any) -> Any:
    return op.get_bind().execute(sa.text(query).columns(**types)).all()


def _set(table: str, key: str, column: str, kind: Any, values: dict[int, Any]) -> None:
    if values:
        change = sa.text(f"UPDATE {table} SET {column} = :value WHERE {key} = :key")
        rows = [{"key": id, "value": value} for id, value in values.items()]
        op.get_bind().execute(change.bindparams(sa.bindparam("value", type_=kind)), rows)
