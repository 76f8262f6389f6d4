"""Reading what the reports worker has published."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import select

from robot_arena.broker.http.access import Caller
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.http.routing import from_row
from robot_arena.broker.policies.names import named_version
from robot_arena.broker.sessions.visibility import visible_to, without_emails
from robot_arena.core.behaviours import behaviour_table
from robot_arena.core.boards import COUNTED
from robot_arena.core.database.tables.experiments import Experiment, Round
from robot_arena.core.database.tables.reports import PolicyReport, Reading, SceneLabel
from robot_arena.core.database.tables.sessions import Episode, Session, Upload
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.experiments import STANDING
from robot_arena.wire.api import reports as api


def report_of(db: Transaction, name: str) -> api.Report:
    """The report on a policy's current version, or on the earlier one called NAME@VERSION."""
    version = named_version(db, name)
    if (row := db.get(PolicyReport, version.id)) and row.document:
        return current_report(db, version.title, row.document)
    raise Refusal(404, f"{name!r} has no report yet: that takes a counted session", field="name")


def behaviours_of(db: Transaction, experiment: Experiment) -> api.ExperimentBehaviours:
    """A table for each policy of an experiment, from the notes on its scored rounds."""
    rounds = select(Round.session_id).where(Round.experiment_id == experiment.id, STANDING)
    if not db.scalar(select(Reading.session_id).where(Reading.session_id.in_(rounds)).limit(1)):
        return api.ExperimentBehaviours(policies=[])
    tables = [
        table.model_copy(update={"policy": entry.name})
        for entry in experiment.entries
        if (table := behaviour_table(db, entry.version, Session.id.in_(rounds)))
    ]
    _withhold_emails(each for table in tables for row in table.rows for each in row.examples)
    return api.ExperimentBehaviours(policies=tables)


def label_of(db: Transaction, session_id: str, who: Caller | None) -> api.SceneLabel:
    wanted = select(SceneLabel).join(Session).where(Session.public_id == session_id)
    if (label := db.scalar(wanted.where(visible_to(who)))) is None:
        raise Refusal(404, "there is no such session, or it has no label", field="session_id")
    # A model may repeat the instruction, or describe a person in a video that was taken down.
    uploads = select(Upload.id).join(Episode).where(Episode.session_id == label.session_id)
    withheld = label.frames and db.scalar(uploads.where(Upload.taken_down_at.is_not(None)))
    description = "" if withheld else without_emails(label.description)
    return from_row(api.SceneLabel, label, session_id=session_id, description=description)


def current_report(db: Transaction, title: str, document: dict[str, Any]) -> api.Report:
    """A stored report without what quotes a session that has stopped counting since."""
    report = api.Report.model_validate(document | {"policy": title})
    cited = {quotation.session_id for quotation in report.quotations()}
    gone = set(db.scalars(select(Session.public_id).where(Session.public_id.in_(cited), ~COUNTED)))

    def standing(claims: list[api.Claim]) -> list[api.Claim]:
        kept = [c for c in claims if gone.isdisjoint(each.session_id for each in c.citations)]
        report.withdrawn_claims += len(claims) - len(kept)
        return kept

    report.summary = standing(report.summary)
    for section in report.sections:
        section.claims = standing(section.claims)
    report.sections = [section for section in report.sections if section.claims]
    for row in report.behaviours.rows if report.behaviours else ():
        row.examples = [each for each in row.examples if each.session_id not in gone]
    _withhold_emails(report.quotations())
    report.byline = _byline(report)
    return report


def _withhold_emails(quotations: Iterable[api.Quotation]) -> None:
    for each in quotations:
        each.instruction = without_emails(each.instruction)
        each.quote = each.quote and without_emails(each.quote)


def _byline(report: api.Report) -> str:
    byline = "No model wrote this report. It holds counts and evaluators' own words."
    if report.model:
        byline = (
            f"Written by the model {report.model}. Its citations, quotations and comparisons were"
            " checked against the sessions, and all numbers are from the counts."
        )
    if report.model or report.dropped_claims:
        byline += f" Claims dropped for failing the checks: {report.dropped_claims}."
    if report.withdrawn_claims:
        byline += f" Claims withdrawn because their evidence changed: {report.withdrawn_claims}."
    return byline
