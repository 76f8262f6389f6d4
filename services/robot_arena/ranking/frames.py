"""Rows from the database, as frames that can be amended and as the arrays of the statistics."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from sqlalchemy import select

from robot_arena.core.boards import FIT_COLUMNS, Rows, seen_by
from robot_arena.core.database.tables.ranking import Comparison, Snapshot
from robot_arena.core.database.transactions import Database, Transaction
from robot_arena.sheets.tables import Comparisons, Indices, Sessions

_BATCH = 10_000
_NUMBERS = {"session_id": np.int64, "progress_a": np.float64, "progress_b": np.float64}


# Each platform's last snapshot and its input, so that a refit reads only what has changed.
_LOADED: WeakKeyDictionary[Database, dict[str, tuple[int, pd.DataFrame]]] = WeakKeyDictionary()


def input_of(database: Database, snapshot: Snapshot) -> pd.DataFrame:
    """The snapshot's comparisons, in the order of its download. Do not change the frame."""
    loaded = _LOADED.setdefault(database, {})
    last_id, last = loaded.get(snapshot.platform, (0, None))
    columns = (getattr(Comparison, name) for name in ("session_id", *FIT_COLUMNS))
    rows = select(*columns).where(seen_by(snapshot))
    with database.read(steady=True) as db:
        # With a forgotten snapshot go the rows that would say what has ended since.
        if last is None or last_id > snapshot.id or not db.get(Snapshot, last_id):
            frame = in_order(read_frame(db, rows))
        else:
            ended = select(Comparison.session_id).where(
                Comparison.removed_in > last_id, Comparison.removed_in <= snapshot.id
            )
            started = read_frame(db, rows.where(Comparison.added_in > last_id))
            frame = amended(last, db.scalars(ended).all(), started)
    if last_id < snapshot.id:
        loaded[snapshot.platform] = snapshot.id, frame
    return frame


def amended(frame: pd.DataFrame, removed: Sequence[int], added: pd.DataFrame) -> pd.DataFrame:
    """The frame without the removed sessions, and with the added ones as they now are."""
    kept = frame[~frame["session_id"].isin([*removed, *added["session_id"]])]
    return in_order(pd.concat([kept, added]))


def in_order(frame: pd.DataFrame) -> pd.DataFrame:
    order = np.lexsort((frame["session_id"], frame["completed_at"]))
    return frame.take(order).reset_index(drop=True)


def read_frame(db: Transaction, rows: Rows) -> pd.DataFrame:
    """The rows as a frame, in which each name is held once however many rows use it."""
    result = db.connection().execute(rows, execution_options={"yield_per": _BATCH})
    names, held = list(result.keys()), dict[Any, Any]()

    def column(name: str, values: Sequence[Any]) -> "pd.Series[Any]":
        if name == "completed_at":
            moments = pd.DatetimeIndex(list(values), dtype="datetime64[us, UTC]")
            return pd.Series(moments.tz_localize(None))
        if name in _NUMBERS:
            return pd.Series(np.array(values, dtype=_NUMBERS[name]))
        return pd.Series(list(map(held.setdefault, values, values)), dtype=object)

    def part(columns: Sequence[Sequence[Any]]) -> pd.DataFrame:
        return pd.DataFrame(dict(zip(names, map(column, names, columns), strict=True)))

    parts = [part(list(zip(*batch, strict=True))) for batch in result.partitions(_BATCH)]
    return pd.concat(parts or [part([()] * len(names))], ignore_index=True)


def comparisons_of(frame: pd.DataFrame) -> Comparisons:
    policies, sides = _indexed(pd.concat([frame["policy_a"], frame["policy_b"]]))
    organizations, organization = _indexed(frame["organization"])
    evaluators, evaluator = _indexed(frame["evaluator"])
    categories, category = _indexed(frame["category"])
    preference = frame["preference"].to_numpy()
    return Comparisons(
        policies=policies,
        a=sides[: len(frame)],
        b=sides[len(frame) :],
        outcome=(preference == "A").astype(np.int8) - (preference == "B"),
        progress_a=frame["progress_a"].to_numpy(),
        progress_b=frame["progress_b"].to_numpy(),
        organizations=organizations,
        organization=organization,
        evaluators=evaluators,
        evaluator=evaluator,
        categories=categories,
        category=category,
        completed_at=frame["completed_at"].to_numpy(),
    )


def sessions_of(frame: pd.DataFrame) -> Sessions:
    return Sessions(comparisons_of(frame), *_indexed(frame["status"]))


def _indexed(column: "pd.Series[Any]") -> tuple[tuple[str, ...], Indices]:
    """The sorted names, and each row's place among them; -1 for none."""
    places, names = pd.factorize(column.to_numpy(), sort=True)
    return tuple(names.tolist()), places
