"""How many of a real model's claims pass the checks.

    benchmarks/reports_model.sh ../model &
    python -m benchmarks.reports ../shared/data/comparisons.csv ../model/run

It runs the reports worker on an arena of its own in the given folder, which caches the replies,
so a stopped run goes on where it was. ARENA_LLM_* choose another endpoint. No scene is labelled.
"""

import argparse
import csv
import os
from dataclasses import replace
from pathlib import Path

from prometheus_client import REGISTRY
from sqlalchemy import select, update

from robot_arena.broker.reports.markdown import Markdown, backslashed
from robot_arena.broker.reports.queries import report_of
from robot_arena.core.database.schema import migrate
from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.database.tables.policies import PolicyVersion
from robot_arena.core.database.tables.reports import PolicyReport, Reading
from robot_arena.core.database.tables.sessions import Session
from robot_arena.core.events.kinds import SessionCounted
from robot_arena.core.events.outbox import announce, retry_parked
from robot_arena.core.intervals import wilson_interval
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from robot_arena.core.settings.reports import ReportSettings
from robot_arena.reports.reading.scoring import reference
from robot_arena.reports.scheduling import LabelDue
from robot_arena.reports.tasks import CONSUMER, as_job, follow_settings
from tests.support import rows

SMALL_MODEL = {
    "llm_url": "http://127.0.0.1:8089/v1",
    "llm_text_model": "SmolLM3-3B",
    "llm_context_tokens": 8192,
    "llm_temperature": 0,
    "llm_timeout_seconds": 1800,
}


def open_arena(home, sessions):
    """An embedded arena that holds these sessions, whatever stores the environment names."""
    given = {
        name.removeprefix("ARENA_").lower(): value
        for name, value in os.environ.items()
        if name.startswith("ARENA_LLM_")
    }
    endpoint = dict(ReportSettings(**given or SMALL_MODEL))
    runtime = Runtime.open(Settings.model_construct(home=home, event_attempts=1, **endpoint))
    migrate(runtime.database)
    with runtime.database.write() as db:
        # What an earlier run failed at, or was stopped in.
        for event in db.scalars(select(OutboxRow).filter_by(consumer="reports", done_at=None)):
            retry_parked(db, event)
        present = set(db.scalars(select(Session.public_id)))
        for each in sessions:
            if each["session_id"] not in present:
                sides = each["policy_a"], each["policy_b"], each["preference"]
                texts = {name: each[name].strip() for name in ("instruction", "feedback")}
                row = rows.session(db, *sides, public_id=each["session_id"], **texts)
                announce(db, SessionCounted(row.id))
    return runtime


def run_worker(runtime):
    follow_settings(runtime)
    handlers = {**CONSUMER.handlers, LabelDue: as_job(lambda *_: None)}
    rows.drain(runtime, replace(CONSUMER, handlers=handlers))
    with runtime.database.read() as db:
        readers = db.scalars(select(Reading.read_by)).all()
    print(f"Sessions read: {sum(map(bool, readers))} of {len(readers)}")


def share(part, whole):
    low, high = wilson_interval(part, whole)
    return f"{part} of {whole}, {part / (whole or 1):.0%} ({low:.0%} to {high:.0%})"


def measure_claims(runtime):
    # Write every report in this run, if only from the cache, so that its claims are counted.
    with runtime.database.write() as db:
        db.execute(update(PolicyReport).values(tried_model=None))
    run_worker(runtime)
    passed, repaired, dropped = (
        int(REGISTRY.get_sample_value("arena_report_claims_total", {"outcome": outcome}) or 0)
        for outcome in ("passed", "repaired", "dropped")
    )
    with runtime.database.read() as db:
        reports = [report_of(db, title) for title in db.scalars(select(PolicyVersion.title)).all()]
    path = runtime.settings.home / "reports.md"
    path.write_text("\n".join(map(Markdown(backslashed, str).of, reports)), encoding="utf-8")
    print(f"Reports with claims: {sum(bool(r.model) for r in reports)} of {len(reports)}: {path}")
    print("Claims that passed at once:", share(passed, passed + repaired + dropped))
    print("With one correction:", share(passed + repaired, passed + repaired + dropped))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("comparisons", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sessions", type=int, default=100)
    options = parser.parse_args()
    with options.comparisons.open(encoding="utf-8") as file:
        # The ids are random, so the first by id are a random sample.
        sessions = sorted(csv.DictReader(file), key=lambda row: row["session_id"])
    set_aside = reference()
    others = [each for each in sessions if each["session_id"] not in set_aside]
    measure_claims(open_arena(options.folder, others[: options.sessions]))


if __name__ == "__main__":
    main()
