"""The ranking worker. It loads its handlers when it first has work, since they take 100 MB."""

from robot_arena.core.boards import platforms
from robot_arena.core.events.delivery import Chore, Consumer, Delivery
from robot_arena.core.events.kinds import Event
from robot_arena.core.runtime import Runtime
from robot_arena.ranking.metrics import BoardGauges
from robot_arena.ranking.upkeep import follow_settings, forget_old_boards


def on_event(event: Event, delivery: Delivery) -> None:
    from robot_arena.ranking.handlers import handle

    handle(event, delivery)


def review(runtime: Runtime) -> None:
    with runtime.database.read() as db:
        if not platforms(db):
            return
    from robot_arena.ranking.handlers import review_boards

    review_boards(runtime)


CONSUMER = Consumer(
    "ranking",
    {kind: on_event for kind in Event.__subclasses__() if "ranking" in kind.consumers},
    chores=(Chore(1, review), Chore(300, follow_settings), Chore(300, forget_old_boards)),
    collectors=(BoardGauges,),
)
