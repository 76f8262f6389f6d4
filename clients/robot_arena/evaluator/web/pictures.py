"""The live view: each camera's picture, and the starting picture laid over it."""

import io
import itertools
import json
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageChops
import PIL.ImageFilter

from robot_arena.evaluator.cameras import scene_picture
from robot_arena.wire.images import Image
from robot_arena.wire.scenes import changed_areas, scene_cameras

# The most pixels on a side. During a rollout, encoding takes turns with the control loop.
_LARGE, _LARGE_IN_ROLLOUT, _SMALL = 640, 320, 160
_MARK = (255, 40, 40)


def live_pictures(
    frames: Mapping[str, Image], large: str, scene: Path | None, opacity: float, running: bool
) -> bytes:
    """A line of JSON that lists the cameras, then their JPEGs. The first is the large one."""
    starts = _starting_pictures(scene, frames) if scene else {}
    fixed = scene_cameras(frames)
    listed = []
    files: list[bytes] = []
    for name in sorted(frames, key=lambda name: (name != large, name not in fixed)):
        picture, differs = PIL.Image.fromarray(frames[name]), None
        if name in starts:
            picture, differs = overlaid(picture, starts[name], opacity)
        most = _SMALL if files else _LARGE_IN_ROLLOUT if running else _LARGE
        # Several times cheaper than resizing.
        picture = picture.reduce(math.ceil(max(picture.size) / most))
        picture.save(file := io.BytesIO(), "JPEG", quality=75)
        files.append(file.getvalue())
        listed.append({"name": name, "bytes": file.tell(), "differs": differs})
    return b"".join([json.dumps(listed).encode(), b"\n", *files])


def overlaid(
    live: PIL.Image.Image, start: PIL.Image.Image, opacity: float
) -> tuple[PIL.Image.Image, bool]:
    """`start` over `live`, with what differs tinted and outlined, and whether anything does."""
    live = live.resize(start.size)
    changed = changed_areas(start, live)
    picture = PIL.Image.blend(live, start, opacity)
    if changed.any():
        area = PIL.Image.fromarray(changed.astype(np.uint8) * 255)
        around = area.filter(PIL.ImageFilter.MaxFilter(3))
        # The tint is light, so that both places of the thing can be seen through it.
        mask = PIL.ImageChops.subtract(around, area.point(lambda level: level * 0.85))
        picture.paste(_MARK, mask=mask.resize(start.size, PIL.Image.Resampling.BILINEAR))
    return picture, bool(changed.any())


def _starting_pictures(scene: Path, frames: Mapping[str, Image]) -> dict[str, PIL.Image.Image]:
    """Each camera's part of the session's picture. None, if the cameras have changed since."""
    try:
        whole = PIL.Image.open(io.BytesIO(scene.read_bytes()))
    except FileNotFoundError:
        return {}
    names = scene_cameras(frames)
    edges = np.cumsum([0, *(scene_picture({name: frames[name]}).width for name in names)])
    # An earlier experiment's picture comes from videos, whose sides were rounded.
    if not math.isclose(edges[-1], whole.width, rel_tol=0.02):
        return {}
    sides = itertools.pairwise(edges * whole.width / edges[-1])
    return {
        name: whole.crop((left, 0, right, whole.height))
        for name, (left, right) in zip(names, sides, strict=True)
    }
