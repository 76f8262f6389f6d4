"""Which rollouts had the same scene. A scene is one draw, however often it is run."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from robot_arena.sheets.rollouts.fields import ID_FIELDS, REPEAT, has_word
from robot_arena.sheets.rollouts.table import Rollouts, group_numbers
from robot_arena.sheets.tables import Indices

_REPLAYED = 1e-6
"""Repeats are replays if chance would make them all agree this rarely."""


def scenes_of(
    frame: pd.DataFrame, task: Indices, policy: Indices, spare: Mapping[str, Indices]
) -> tuple[Indices | None, str | None]:
    """Each rollout's scene, and the field that tells it. `spare` are conditions, such as objects.

    A named scene comes first. Of the others, the one that repeats is the scene, and if several
    do, the one with most values.
    """

    def repeats(*codes: Indices) -> bool:
        return splits(group_numbers(policy, *codes))

    pair = group_numbers(frame["pair"].to_numpy(np.intp)) if "pair" in frame else None
    spare = {name: codes for name, codes in spare.items() if splits(codes, policy)}
    setups = {name: codes for name, codes in spare.items() if not has_word(name, REPEAT)}
    runs = [codes for name, codes in spare.items() if name not in setups]
    found: dict[str, Indices] = {}
    for field in filter(frame.__contains__, ID_FIELDS):
        codes, own = pd.factorize(frame[field])[0], np.arange(len(task)) if pair is None else pair
        scene = group_numbers(task, np.where(codes < 0, codes.max() + 1 + own, codes))
        if scene.max() == task.max():
            continue
        if field == "round":
            # Numbers that are each one scene's give the order of play, however rows are sorted.
            is_order = frame[field].dtype.kind == "f" and codes.min() == 0
            is_order &= codes.max() == scene.max()
            return pd.factorize(frame[field], sort=True)[0] if is_order else scene, field
        # A count may start again for each object, day or file.
        found[field] = group_numbers(scene, *setups.values()) if repeats(scene) else scene
        runs += [codes] if field == "seed" else []
    if setups and runs:  # any column is the scene, if each value was run with each of a few seeds
        scene = group_numbers(task, *setups.values())
        if not repeats(scene, *runs) and scene.max() > group_numbers(task, *runs).max():
            found[", ".join(setups)] = scene
    if repeated := [field for field in found if repeats(found[field])]:
        field = max(repeated, key=lambda field: found[field].max())
        return found[field], field
    pairing = (scene for scene in found.values() if scene.max() + 1 < len(scene))
    return next(pairing, None) if pair is None else pair, None


def splits(groups: Indices, by: Indices | None = None) -> bool:
    """Whether some group has several values of `by`, or else several rows."""
    parts = len(groups) if by is None else group_numbers(groups, by).max() + 1
    return bool(parts > np.count_nonzero(np.bincount(groups + 1)))


def without_replays(table: Rollouts) -> Rollouts:
    """Only the first of a scene's repeats, if they all agree as independent ones would not."""
    assert table.scene is not None
    unit = group_numbers(table.scene, table.policy)
    first = np.unique(unit, return_index=True)[1]
    if (table.score != table.score[first][unit]).any():
        return table
    group = group_numbers(table.task, table.policy)
    value = group_numbers(group, pd.factorize(table.score)[0])
    share = np.bincount(value)[value] / np.bincount(group)[group]
    agree = np.log(np.bincount(group, share) / np.bincount(group))[group]
    return table.take(first) if np.exp(agree.sum() - agree[first].sum()) < _REPLAYED else table
