"""Reading a session's feedback for what happened to each policy.

Each sentence has a request of its own. Given several, a small model finds nothing in most.
"""

from collections.abc import Collection, Sequence
from typing import Any, Literal

from pydantic import Field, create_model
from sqlalchemy import ColumnElement, delete, insert, select, update

from robot_arena.core.behaviours import READABLE
from robot_arena.core.database.tables.reports import Mention, Reading
from robot_arena.core.database.tables.sessions import Episode, Session
from robot_arena.core.database.transactions import Transaction
from robot_arena.core.events.delivery import Park
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from robot_arena.reports.model.endpoint import ask
from robot_arena.reports.model.prompting import Answer, Question, room_left
from robot_arena.reports.reading.behaviours import NONE, Behaviours
from robot_arena.reports.reading.sentences import Sentence, split_sentences

MOST_SENTENCES = 60
# For one policy in one sentence.
MOST_BEHAVIOURS = 3


def needing_a_reading(model: str, behaviours: Behaviours) -> ColumnElement[bool]:
    """The condition for sessions with no reading, done or wanted, of this model and this list."""
    outdated = (Reading.model != model) | (Reading.scheme != behaviours.scheme)
    return READABLE & (Reading.session_id.is_(None) | outdated)


def want_readings(
    db: Transaction, model: str, behaviours: Behaviours, session_ids: Collection[int]
) -> None:
    """Ask for those of these sessions that need it.

    Another model's reading stays until it is replaced. One from other behaviours goes at once,
    since counts from two lists cannot be added up.
    """
    rows = db.execute(
        select(Session.id, Reading.scheme)
        .outerjoin(Reading)
        .where(Session.id.in_(session_ids), needing_a_reading(model, behaviours))
    ).all()
    kept = [row.id for row in rows if row.scheme == behaviours.scheme]
    db.execute(update(Reading).where(Reading.session_id.in_(kept)).values(model=model, wanted=True))
    if fresh := [row.id for row in rows if row.scheme != behaviours.scheme]:
        forget_readings(db, fresh)
        db.execute(
            insert(Reading).values(model=model, scheme=behaviours.scheme, wanted=True),
            [{"session_id": id_} for id_ in fresh],
        )


def forget_readings(db: Transaction, session_ids: Collection[int]) -> None:
    db.execute(delete(Mention).where(Mention.session_id.in_(session_ids)))
    db.execute(delete(Reading).where(Reading.session_id.in_(session_ids)))


def is_readable(db: Transaction, session_id: int) -> bool:
    return db.scalar(select(Session.id).filter_by(id=session_id).where(READABLE)) is not None


def read_session(runtime: Runtime, behaviours: Behaviours, session_id: int) -> list[Mention]:
    """What the session's feedback says of each episode."""
    with runtime.database.read() as db:
        feedback = db.get_one(Session, session_id).feedback
        labels = db.scalars(select(Episode.label).filter_by(session_id=session_id, cut_reason=None))
        ordered = sorted(labels)
    return [
        Mention(session_id=session_id, label=label, behaviour=name, sentence=text)
        for (label, name), text in read_feedback(runtime, behaviours, feedback, ordered).items()
    ]


def read_feedback(
    runtime: Runtime, behaviours: Behaviours, feedback: str, labels: Sequence[str]
) -> dict[tuple[str, str], str]:
    """The first sentence that states each label's behaviour, by label and behaviour."""
    found: dict[tuple[str, str], str] = {}
    for sentence in split_sentences(feedback, labels)[:MOST_SENTENCES]:
        question = _question(runtime.settings, behaviours, sentence)
        if room_left(runtime.settings, question) < 0:
            raise Park("ARENA_LLM_CONTEXT_TOKENS leaves no room for feedback beside the behaviours")
        for label, names in ask(runtime, question).model_dump().items():
            for name in names:
                found.setdefault((label, name), sentence.text)
    return {key: text for key, text in found.items() if key[1] != NONE}


def keep_reading(
    db: Transaction, session_id: int, model: str, behaviours: Behaviours, found: list[Mention]
) -> None:
    db.execute(delete(Mention).filter_by(session_id=session_id))
    db.merge(Reading(session_id=session_id, model=model, scheme=behaviours.scheme, read_by=model))
    db.add_all(found)


def _question(settings: Settings, behaviours: Behaviours, sentence: Sentence) -> Question[Answer]:
    """The reply has a key for each policy that the sentence can be about."""
    assert settings.llm_text_model
    name: Any = Literal[(*behaviours.names, NONE)]
    names = (list[name], Field(json_schema_extra={"minItems": 1, "maxItems": MOST_BEHAVIOURS}))
    fields: dict[str, Any] = dict.fromkeys(sentence.labels, names)
    return Question(
        settings.llm_text_model,
        "read",
        {"sentence": sentence.text},
        create_model("Reading", __base__=Answer, **fields),
        appendix="".join(f"\n- {each.name}: {each.meaning}" for each in behaviours.behaviours),
        examples=behaviours.solved,
    )
