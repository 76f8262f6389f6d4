"""An experiment as a file: its rollouts, its result as text, or its figure."""

import csv
import io
from typing import Any

from sqlalchemy import select

from robot_arena.broker.experiments.provenance import policy_provenance
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.sessions.visibility import without_emails
from robot_arena.core.database.tables.experiments import Experiment, Round
from robot_arena.core.database.tables.people import Account
from robot_arena.core.database.tables.sessions import Episode, Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.experiments import STANDING, design_of, rollout_columns, rounds_of, seed_of
from robot_arena.stats.comparing.schedule import export_columns, export_rows
from robot_arena.wire.api.measures import Measures
from robot_arena.wire.spreadsheet import as_text_cell

MEDIA_TYPES = {
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "json": "application/json",
    "md": "text/markdown",
    "tex": "application/x-tex",
    "svg": "image/svg+xml",
    "png": "image/png",
    "pdf": "application/pdf",
}

_OF_A_POLICY = ("fingerprint", "execution", "rows", "blend", "latency")
_RECORDED = (
    "label", "attempt", "reported_at", "instruction", "seed", "round_note", "station_id",
    "evaluator", "session_id",
)  # fmt: skip

_Row = dict[str, Any]


def rollout_table(db: Transaction, experiment: Experiment) -> tuple[list[str], list[_Row]]:
    """The columns, and a row for each rollout. `arena compare` gives the same result from them."""
    if experiment.imported:
        own = rollout_columns(experiment, [])
        names = [name for name in own if set(own[name]) - {None, ""}]
        rows = [{n: own[n][at % len(own[n])] for n in names} for at in range(len(own["score"]))]
        return names, rows
    design, recorded = design_of(experiment), _recorded(db, experiment)
    rows = export_rows(design, rounds_of(db, experiment), experiment.stopped_at is not None)
    for row in rows:
        row |= recorded[row["round"], row["policy"]]
        row["note"] = row.get("note") and without_emails(row["note"])
    return [*export_columns(design), *Measures.model_fields, *_RECORDED, *_OF_A_POLICY], rows


def as_csv(columns: list[str], rows: list[_Row]) -> bytes:
    writer = csv.writer(text := io.StringIO())
    writer.writerow(columns)
    writer.writerows([as_text_cell(row.get(name)) for name in columns] for row in rows)
    return text.getvalue().encode()


def as_parquet(columns: list[str], rows: list[_Row]) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.table({name: [row.get(name) for row in rows] for name in columns})
    pq.write_table(table, content := io.BytesIO())
    return content.getvalue()


def result_as(kind: str, experiment: Experiment) -> bytes:
    """Markdown, LaTeX or the figure."""
    from robot_arena.stats import CompareResult

    stored = experiment.analysis and experiment.analysis.result
    if not stored or not stored["policies"]:
        raise Refusal(409, "it has no result yet")
    result = CompareResult.from_dict(stored)
    if kind in ("md", "tex"):
        return (result.to_markdown() if kind == "md" else result.to_latex()).encode()
    from robot_arena.stats.plots import render

    return render(result.plot(), kind)


def _recorded(db: Transaction, experiment: Experiment) -> dict[tuple[int, str], _Row]:
    """What is known of each rollout beside its scores and measures, by round and policy."""
    policies = {}
    for entry in experiment.entries:
        known = policy_provenance(entry, hosts=False).model_dump(include={*_OF_A_POLICY})
        # One column cannot hold both numbers and "measured".
        policies[entry.version_id] = entry.name, known | {"latency": str(known["latency"] or "")}
    episodes = (
        select(Round.number, Round.station_id, Session.public_id, Session.instruction)
        .add_columns(Session.feedback, Account.pseudonym, Episode.version_id, Episode.label)
        .add_columns(Episode.attempt, Episode.reported_at)
        .join_from(Round, Session)
        .join(Account, Account.id == Session.evaluator_id)
        .join(Episode)
        .where(Round.experiment_id == experiment.id, STANDING, Episode.cut_reason.is_(None))
        .where(Round.finished_at.is_not(None))
    )
    recorded = {}
    for row in db.execute(episodes):
        name, known = policies[row.version_id]
        recorded[row.number, name] = known | {
            "label": row.label,
            "attempt": row.attempt,
            "reported_at": row.reported_at and row.reported_at.isoformat(timespec="seconds"),
            "instruction": row.instruction,
            "seed": seed_of(experiment, row.number),
            "round_note": without_emails(row.feedback),
            "station_id": row.station_id,
            "evaluator": row.pseudonym,
            "session_id": row.public_id,
        }
    return recorded
