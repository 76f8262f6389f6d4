"""Bringing sessions' entries into line with whether they count."""

from collections.abc import Collection

from sqlalchemy import select

from robot_arena.core.credits.book import Book
from robot_arena.core.credits.weeks import week_of
from robot_arena.core.database.tables.ledger import Settlement
from robot_arena.core.database.tables.sessions import Session
from robot_arena.wire.api.sessions import SessionKind, SessionStatus


def settle(book: Book, session_ids: Collection[int]) -> None:
    """It follows the present status, so it may run at any time and any number of times."""
    counts = Session.status == SessionStatus.COUNTED
    sessions = book.db.execute(
        select(Session.id, Session.evaluator_id, Session.payer_id, Session.closed_at, counts)
        .add_columns(Settlement)
        .outerjoin(Settlement, Settlement.session_id == Session.id)
        .where(Session.id.in_(session_ids), Session.kind == SessionKind.LIVE)
        .order_by(Session.id)
    ).all()
    settings = book.settings
    for session_id, evaluator_id, payer_id, closed_at, counted, terms in sessions:
        if counted == bool(terms and terms.standing):
            continue
        if terms is None:
            terms = Settlement(
                session_id=session_id,
                # The broker's clock may be ahead of this one.
                week=min(week_of(closed_at or book.this_week), book.this_week),
                reward=settings.credit_reward if settings.credits else 0,
                price=settings.credit_price if settings.credits and payer_id else 0,
            )
            book.db.add(terms)
        terms.standing, sign = counted, 1 if counted else -1
        if payer_id:
            book.count_booked(payer_id, sign)
        if terms.reward:
            book.reward(evaluator_id, sign * terms.reward, terms.week, session_id)
        if terms.price:
            book.charge(payer_id, sign * terms.price, terms.week, session_id)
