"""The log of what operators did."""

from robot_arena.broker.http.access import Caller
from robot_arena.core.database.tables.integrity import OperatorAction
from robot_arena.core.database.transactions import Transaction


def record(db: Transaction, actor: Caller, action: str, subject: str, reason: str = "") -> None:
    """Log what an operator did, in the transaction that does it."""
    if actor.operator:
        db.add(OperatorAction(actor_id=actor.id, action=action, subject=subject, reason=reason))
