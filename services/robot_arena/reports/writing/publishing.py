"""Composing and storing each policy version's report. No model is asked here."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from sqlalchemy import select

from robot_arena.core.behaviours import behaviour_table
from robot_arena.core.boards import COUNTED
from robot_arena.core.clock import now
from robot_arena.core.database.tables.policies import PolicyVersion
from robot_arena.core.database.tables.reports import PolicyReport
from robot_arena.core.database.tables.sessions import Episode
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from robot_arena.reports.writing.evidence import Evidence, clearest, unchanged_since
from robot_arena.reports.writing.findings import SECTIONS, SUMMARY, Finding, Writing
from robot_arena.reports.writing.records import Records, in_words, records_of
from robot_arena.wire.api.reports import BehaviourTable, Claim, Outcome, Record, Report, Section

FIRST_WRITTEN_AT = 5
QUOTED_SESSIONS = 5
LONGEST_QUOTE = 600

_TITLES = SECTIONS | {"wins": "Clearest wins", "losses": "Clearest losses"}


def lock_reports(db: Transaction) -> None:
    """Replicas take turns at changing labels and reports."""
    lock(db, "reports")


def versions_in(db: Transaction, session_ids: Collection[int]) -> Sequence[int]:
    played = select(Episode.version_id).where(Episode.session_id.in_(session_ids))
    return sorted(db.scalars(played.distinct()))


def mark_outdated(db: Transaction, version_ids: Iterable[int]) -> None:
    for version_id in version_ids:
        if row := db.get(PolicyReport, version_id):
            row.revision += 1
        else:
            db.add(PolicyReport(version_id=version_id, revision=1))


def publish_outdated(runtime: Runtime) -> None:
    outdated = PolicyReport.published_revision < PolicyReport.revision
    with runtime.database.read() as db:
        version_ids = db.scalars(select(PolicyReport.version_id).where(outdated)).all()
    for version_id in version_ids:
        _publish(runtime, version_id)


def _publish(runtime: Runtime, version_id: int) -> None:
    # Apart from the write, which on SQLite would hold up every evaluator meanwhile.
    with runtime.database.read(steady=True) as db:
        read = db.get_one(PolicyReport, version_id)
        writing = Writing.model_validate(read.writing) if read.writing else None
        cited = {id_ for each in writing.findings for id_ in each.quotes} if writing else set()
        counted = unchanged_since(db, version_id, cited, writing.written_at) if writing else {}
        version = db.get_one(PolicyVersion, version_id)
        report = _compose(db, version, writing, counted)
    lost = len(cited) - len(counted)
    sessions_read = report.behaviours.sessions if report.behaviours else 0
    with runtime.database.write() as db:
        lock_reports(db)
        row = db.get_one(PolicyReport, version_id)
        if row.published_revision >= read.revision:
            return
        if lost > row.lost_sessions or _needs_writing(row, sessions_read, runtime.settings):
            row.due = True
        row.published_revision, row.lost_sessions = read.revision, lost
        document = report.model_dump(mode="json")
        changed = row.document and row.document | {"updated_at": document["updated_at"]} != document
        if changed or (report.overall.comparisons and not row.document):
            row.document = document


def keep_writing(db: Transaction, version_id: int, writing: Writing, sessions_read: int) -> None:
    """Store a model's claims. If none passed the checks, the last good ones stay."""
    row = db.get_one(PolicyReport, version_id)
    row.revision += 1
    row.tried_model, row.tried_comparisons, row.due = writing.model, sessions_read, False
    if writing.findings or not (row.writing and row.writing["findings"]):
        row.writing, row.lost_sessions = writing.model_dump(mode="json"), 0


def _needs_writing(row: PolicyReport, sessions_read: int, settings: Settings) -> bool:
    if settings.llm_text_model is None:
        return False
    first = min(FIRST_WRITTEN_AT, settings.report_new_sessions)
    if row.tried_model != settings.llm_text_model or row.tried_comparisons < first:
        return sessions_read >= first
    return abs(sessions_read - row.tried_comparisons) >= settings.report_new_sessions


def _compose(
    db: Transaction,
    version: PolicyVersion,
    writing: Writing | None,
    counted: Mapping[int, Evidence],
) -> Report:
    records, table = records_of(db, version.id), behaviour_table(db, version, COUNTED)
    findings = writing.findings if writing else []
    claims: defaultdict[str, list[Claim]] = defaultdict(list)
    for finding in findings:
        if claim := _current_claim(finding, counted, records, table):
            claims[finding.section].append(claim)
    standing = sum(map(len, claims.values()))
    author = writing if standing else None
    overall = records[None, None]
    by_opponent = [each for each in records.values() if each.opponent and not each.category]
    by_category = [each for each in records.values() if each.category and not each.opponent]
    claims[SUMMARY].insert(0, _counted_claim(overall))
    if not claims["comparison"]:
        clear = (each for each in (*by_category, *by_opponent) if each.standing != "unclear")
        claims["comparison"] = [_counted_claim(each) for each in clear]
    claims["wins"] = _quoted_sessions(db, version.id, "won")
    claims["losses"] = _quoted_sessions(db, version.id, "lost")
    return Report(
        policy=version.title,
        byline="",
        model=author.model if author else None,
        written_at=author.written_at if author else None,
        updated_at=now(),
        dropped_claims=writing.dropped if writing else 0,
        withdrawn_claims=len(findings) - standing,
        overall=overall,
        by_opponent=sorted(by_opponent, key=lambda each: -each.win_rate),
        by_category=sorted(by_category, key=lambda each: -each.comparisons),
        behaviours=table,
        summary=claims[SUMMARY],
        sections=[
            Section(key=key, title=title, claims=claims[key])
            for key, title in _TITLES.items()
            if claims[key]
        ],
    )


def _current_claim(
    finding: Finding,
    counted: Mapping[int, Evidence],
    records: Records,
    table: BehaviourTable | None,
) -> Claim | None:
    """The finding behind today's counts, or None if its evidence has changed.

    It goes whole when one of its sessions does, since its words may rest on that one.
    """
    if not finding.quotes.keys() <= counted.keys():
        return None
    citations = [counted[id_].cited(quote) for id_, quote in finding.quotes.items()]
    if finding.behaviour:
        counts = _mentions_in_words(table, finding.behaviour)
        return Claim(text=f"{counts} {finding.text}", citations=citations) if counts else None
    if (said := finding.comparison) is None:
        return Claim(text=finding.text, citations=citations)
    # The opponent goes by its present title, which a rename or a release changes.
    found = records.get((said.opponent and citations[0].opponent, said.category))
    if found is None or found.standing != said.standing:
        return None
    return Claim(text=f"{in_words(found)} {finding.text}", record=found, citations=citations)


def _mentions_in_words(table: BehaviourTable | None, behaviour: str) -> str | None:
    for row in table.rows if table else ():
        if table and row.behaviour == behaviour and row.own.sessions:
            return (
                f"{behaviour[0].upper()}{behaviour[1:]}: mentioned in {row.own.sessions:.0f} of"
                f" {table.sessions} sessions, and of its opponent in {row.opponents.sessions:.0f}."
            )
    return None


def _counted_claim(found: Record) -> Claim:
    text = in_words(found) if found.comparisons else "None of its sessions counts."
    return Claim(text=text, record=found)


def _quoted_sessions(db: Transaction, version_id: int, outcome: Outcome) -> list[Claim]:
    claims = []
    for each in clearest(db, version_id, outcome, QUOTED_SESSIONS):
        text = f"{'Won' if outcome == 'won' else 'Lost'} against {each.opponent}"
        if each.progress is not None and each.other_progress is not None:
            text += f", with {each.progress:.0%} progress to the other's {each.other_progress:.0%}"
        quote = each.feedback
        if len(quote) > LONGEST_QUOTE:
            quote = quote[:LONGEST_QUOTE].rsplit(maxsplit=1)[0]
        claims.append(Claim(text=f"{text}.", citations=[each.cited(quote)]))
    return claims
