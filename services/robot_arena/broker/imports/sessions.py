"""Taking in sessions that were run elsewhere. Their ids make a repeat harmless."""

import uuid
from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import insert, select
from sqlalchemy.orm import selectinload

from robot_arena.broker.http.access import Caller
from robot_arena.broker.http.errors import Refusal
from robot_arena.broker.imports import sheet_rows
from robot_arena.broker.imports.differences import BY_IMPORT, PROGRESS_OF, Difference, Differences
from robot_arena.broker.imports.policies import (
    Policies,
    add_policies,
    check_board_size,
    keep_versions,
    note_open_source,
)
from robot_arena.broker.integrity.holds import missing_episodes, place_holds
from robot_arena.broker.integrity.operator_log import record
from robot_arena.broker.integrity.voids import void_sessions
from robot_arena.broker.people.accounts import new_pseudonym
from robot_arena.broker.people.organizations import ensure_organization
from robot_arena.broker.policies.names import versions_named
from robot_arena.broker.sessions.corrections import correct_session, obstacle
from robot_arena.broker.sessions.counting import guard_counting, recount
from robot_arena.core.clock import now
from robot_arena.core.database.tables.facts import SIMULATED, Fact
from robot_arena.core.database.tables.people import Account
from robot_arena.core.database.tables.sessions import Episode, Session
from robot_arena.core.database.transactions import Transaction, lock
from robot_arena.core.events.kinds import SessionCounted
from robot_arena.core.events.outbox import announce
from robot_arena.core.settings import Settings
from robot_arena.wire.api.imports import (
    ImportBatch,
    ImportedSession,
    ImportResult,
    Outcome,
    policy_key,
)
from robot_arena.wire.api.integrity import HoldKind, NewVoid
from robot_arena.wire.api.sessions import (
    NewCorrection,
    SessionKind,
    SessionState,
    SessionStatus,
)
from robot_arena.wire.official import FileKind

_CHANGES = (Outcome.ADDED, Outcome.EXTENDED, Outcome.CORRECTED)
_LEFT = (Outcome.DIFFERENT, Outcome.OTHER_PLATFORM, Outcome.SAME_POLICY)


def check_takes_imports(db: Transaction) -> None:
    if db.get(Fact, SIMULATED):
        raise Refusal(409, "this is a demo arena, whose simulated data never mixes with real data")


def import_sessions(
    db: Transaction, settings: Settings, who: Caller, batch: ImportBatch
) -> list[ImportResult]:
    check_takes_imports(db)
    guard_counting(db, exclusive=bool(batch.correct))  # correcting may void
    # Holding these also makes two imports at once take turns.
    lock(db, "accounts")
    lock(db, "policies")
    check_board_size(db, batch.planned)
    sessions, reason = batch.sessions, f"{BY_IMPORT}{batch.correct}"[:2000]
    links = sheet_rows.find_sessions(db, sessions)
    rows = _stored(db, sessions)
    policies = versions_named(db, (name for each in sessions for name in each.policies))
    differences = Differences(db, list(rows.values()), policies, links)
    results, changing, replaced = [], [], {}
    for session in sessions:
        row = rows.get(session.session_id)
        found = differences.of(session, row) if row else []
        in_place = bool(row and found and _is_correctable(settings, who, row, found))
        if found and not (batch.correct and (in_place or session.row)):
            outcome = Outcome.DIFFERENT
        else:
            outcome = _outcome(session, row if in_place or not found else None, policies)
        if found and outcome not in _LEFT:
            outcome = Outcome.CORRECTED
        if outcome in _CHANGES and not batch.dry_run:
            if row and in_place:
                correct_session(db, settings, who, row, _correction(found, reason))
            elif row and found:
                # No correction changes a pair, a task or a lab, so a new session takes its place.
                void_sessions(db, NewVoid(session_id=row.public_id, reason=reason))
                keep_versions(session, row, policies)
                session.session_id = str(uuid.uuid4())
                replaced[session.session_id], row = row, None
            add_policies(db, session, policies)
            changing.append(session)
        results.append(
            ImportResult(
                session_id=session.session_id,
                outcome=outcome,
                differences=list(map(str, found)),
                new_episodes=_new_labels(session, row) if outcome in _CHANGES else [],
            )
        )
    if batch.dry_run:
        return results
    note_open_source(db, batch, policies)
    if changing:
        rows = _store(db, sessions, changing, rows, policies)
        record(db, who, "import", f"{len(changing)} sessions from {changing[0].session_id}")
    for session_id, old in replaced.items():
        sheet_rows.move_links(db, old, rows[session_id])
    if removed := sheet_rows.remove_rows(db, batch.removed, reason):
        record(db, who, "import.remove", f"{removed} rows of {batch.removed[0].sheet}", reason)
    taken = [pair for pair in zip(sessions, results, strict=True) if pair[1].outcome not in _LEFT]
    for session, result in taken:
        _describe(result, rows[session.session_id])
    sheet_rows.keep_links(db, links, ((x.row, rows[x.session_id]) for x, _ in taken if x.row))
    return results


def _store(
    db: Transaction,
    sessions: Sequence[ImportedSession],
    changing: Sequence[ImportedSession],
    rows: dict[str, Session],
    policies: Policies,
) -> dict[str, Session]:
    """Add or extend `changing`, and return all of `sessions` as they now are."""
    db.flush()
    compared: defaultdict[str, set[str]] = defaultdict(set)
    for session in changing:
        compared[session.platform].update((session.policy_a, session.policy_b))
    check_board_size(db, compared)
    _add_sessions(db, [each for each in changing if each.session_id not in rows], policies)
    _add_episodes(db, changing, rows, policies)
    rows = _stored(db, sessions)
    for session in changing:
        _settle(db, rows[session.session_id], session)
    recount(db, [rows[session.session_id] for session in changing])
    return rows


def _is_correctable(settings: Settings, who: Caller, row: Session, found: list[Difference]) -> bool:
    results_only = all(x.field == "preference" or x.field.startswith(PROGRESS_OF) for x in found)
    return results_only and row.kind == SessionKind.IMPORTED and not obstacle(settings, who, row)


def _correction(found: list[Difference], reason: str) -> NewCorrection:
    values = {each.field.removeprefix(PROGRESS_OF): each.new for each in found}
    return NewCorrection(preference=values.pop("preference", None), progress=values, reason=reason)


def _stored(db: Transaction, sessions: Sequence[ImportedSession]) -> dict[str, Session]:
    found = db.scalars(
        select(Session)
        .where(Session.public_id.in_([session.session_id for session in sessions]))
        .order_by(Session.id)
        .with_for_update(key_share=True)
        .options(
            selectinload(Session.episodes).selectinload(Episode.uploads),
            selectinload(Session.holds),
        )
        .execution_options(populate_existing=True)
    )
    return {row.public_id: row for row in found}


def _outcome(session: ImportedSession, row: Session | None, policies: Policies) -> Outcome:
    known = [
        policies[policy_key(name)] for name in session.policies if policy_key(name) in policies
    ]
    if row is not None and not _adds_to(session, row):
        return Outcome.PRESENT
    a, b = (policies.get(policy_key(name)) for name in (session.policy_a, session.policy_b))
    if row is None and a and a is b:
        return Outcome.SAME_POLICY
    # A stored session keeps its platform, since not every format states one.
    if any(version.policy.platform != (row or session).platform for version in known):
        return Outcome.OTHER_PLATFORM
    return Outcome.ADDED if row is None else Outcome.EXTENDED


def _adds_to(session: ImportedSession, row: Session) -> bool:
    """A dump can catch a session half done, and a saved reply has no rollouts beyond A and B."""
    return row.kind == SessionKind.IMPORTED and bool(
        _finishes(session, row) or _new_labels(session, row) or _new_texts(session, row)
    )


def _new_texts(session: ImportedSession, row: Session) -> bool:
    return bool(
        (session.instruction and not row.instruction) or (session.feedback and not row.feedback)
    )


def _finishes(session: ImportedSession, row: Session) -> bool:
    return row.state == SessionState.ABANDONED and session.state != "abandoned"


def _new_labels(session: ImportedSession, row: Session | None) -> list[str]:
    stored = {episode.label for episode in row.episodes if episode.reported_at} if row else set()
    return sorted({episode.label for episode in session.episodes} - stored)


def _add_sessions(db: Transaction, sessions: Sequence[ImportedSession], policies: Policies) -> None:
    if not sessions:
        return
    spellings = dict.fromkeys(session.organization for session in sessions)
    organizations = {name: ensure_organization(db, name).id for name in spellings}
    homes = {each.evaluator.lower(): organizations[each.organization] for each in sessions}
    evaluators = _evaluators(db, homes)
    rows = []
    for session in sessions:
        closed_at = session.closed_at or session.created_at or now()
        rows.append(
            {
                "public_id": session.session_id,
                "kind": SessionKind.IMPORTED,
                "platform": session.platform,
                "evaluator_id": evaluators[session.evaluator.lower()],
                "organization_id": organizations[session.organization],
                "instruction": session.instruction or "",
                "state": session.state,
                "status": SessionStatus.OPEN,
                "preference": _preference(session),
                "feedback": session.feedback,
                "created_at": session.created_at or closed_at,
                "active_at": closed_at,
                "closed_at": closed_at,
            }
        )
    db.execute(insert(Session).execution_options(render_nulls=True), rows)


def _preference(session: ImportedSession) -> str | None:
    """With one, a failed session would count as a forfeit, which only this arena's relay sees."""
    return None if session.state == "policy-failed" else session.preference


def _evaluators(db: Transaction, organizations: dict[str, int]) -> dict[str, int]:
    """Account ids by address. `organizations` says where each one belongs, if new."""
    known = select(Account.email, Account.id).where(Account.email.in_(organizations))
    ids = dict(db.execute(known).all())
    new = [
        {"email": email, "pseudonym": new_pseudonym(), "organization_id": home, "imported": True}
        for email, home in organizations.items()
        if email not in ids
    ]
    if new:
        ids |= dict(db.execute(insert(Account).returning(Account.email, Account.id), new).all())
    return ids


def _add_episodes(
    db: Transaction,
    sessions: Sequence[ImportedSession],
    stored: dict[str, Session],
    policies: Policies,
) -> None:
    """Add the episodes that are new. A and B exist even if the data has no result for them."""
    public_ids = [session.session_id for session in sessions]
    found = select(Session.public_id, Session.id).where(Session.public_id.in_(public_ids))
    ids = dict(db.execute(found).all())
    rows = []
    for session in sessions:
        row, at = stored.get(session.session_id), session.closed_at or session.created_at or now()
        present = {episode.label: episode for episode in row.episodes} if row else {}
        names, results = {"A": session.policy_a, "B": session.policy_b}, {}
        for episode in session.episodes:
            names[episode.label] = episode.policy
            result = episode.model_dump(exclude={"policy", "steps"})
            measures = episode.model_dump(include={"steps"}, exclude_none=True)
            results[episode.label] = {"reported_at": at, "measures": measures, **result}
        for label, name in names.items():
            result = results.get(label, {"label": label})
            if label not in present:
                version_id = policies[policy_key(name)].id
                rows.append(
                    {"session_id": ids[session.session_id], "version_id": version_id, **result}
                )
            elif present[label].reported_at is None:
                for column, value in result.items():
                    setattr(present[label], column, value)
    if rows:
        db.execute(insert(Episode).execution_options(render_nulls=True), rows)


def _settle(db: Transaction, row: Session, session: ImportedSession) -> None:
    """As in a live session, a verdict without both episodes waits for the operator."""
    if _finishes(session, row):
        row.state, row.preference = session.state, _preference(session)
        row.feedback, row.closed_at = session.feedback, session.closed_at or row.closed_at
    if _new_texts(session, row) and row.status == SessionStatus.COUNTED:
        announce(db, SessionCounted(row.id))  # its category and the reports follow the text
    row.instruction = row.instruction or session.instruction or ""
    row.feedback = row.feedback or session.feedback
    if not (missing := missing_episodes(row)):
        for hold in row.holds:
            if hold.decision is None:
                hold.decision, hold.decided_at = "accepted", now()
                hold.reason = "A later import brought the missing episode."
    elif row.state == SessionState.COMPLETED:
        detail = f"The imported data has no episode for {' and '.join(missing)}."
        place_holds(row, {HoldKind.INCOMPLETE: detail})


def _describe(result: ImportResult, row: Session) -> None:
    episodes = [x for x in row.episodes if x.reported_at and row.kind == SessionKind.IMPORTED]
    result.status = SessionStatus(row.status)
    result.files = {each.label: [FileKind(file.kind) for file in each.uploads] for each in episodes}
