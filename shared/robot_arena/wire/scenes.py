"""Comparing two pictures of a scene from one fixed camera. Stations and the arena both use it."""

from collections.abc import Collection
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

# Pictures are compared at this length of their longer side, which averages sensor noise away.
_SIDE = 160
# Of 255. Smaller differences come from compression, and from light that changes its direction.
_LEAST_DIFFERENCE = 20
_NOISE_MULTIPLE = 4
# A stronger change of brightness is no longer the same scene to a policy.
_GAINS = (0.6, 1.6)
_FITS = 3
# Nobody puts a thing back exactly, so a point may match any of those around it.
_NEAR = (3, 3, 1)


def fixed_cameras(names: Collection[str]) -> list[str]:
    """Those that are not on a wrist."""
    return [name for name in names if "wrist" not in name]


def scene_cameras(names: Collection[str]) -> list[str]:
    """The cameras by which a scene is judged: the fixed ones, if there are any."""
    return fixed_cameras(names) or list(names)


def changed_areas(first: PIL.Image.Image, later: PIL.Image.Image) -> NDArray[np.bool_]:
    """A mask, at most 160 points long, of where the pictures differ by more than light and noise.

    This is background subtraction after a robust fit of the lighting. An opening then removes
    specks and faint edges.
    """
    # Importing it takes a third of a second, which most users of this module need not wait.
    from scipy import ndimage

    scale = _SIDE / max(first.size)
    width, height = (max(round(side * scale), 1) for side in first.size)
    before, after = (
        np.asarray(picture.convert("RGB").resize((width, height), PIL.Image.Resampling.BOX), float)
        for picture in (first, later)
    )
    before = _relit(before, after)
    noise = min(float(np.median(abs(after - before).max(axis=-1))), _LEAST_DIFFERENCE / 2)

    def beyond_neighbours(one: NDArray[np.float64], other: NDArray[np.float64]) -> Any:
        low, high = ndimage.minimum_filter(other, _NEAR), ndimage.maximum_filter(other, _NEAR)
        return abs(one - np.clip(one, low, high)).max(axis=-1)

    distance = np.maximum(beyond_neighbours(before, after), beyond_neighbours(after, before))
    distance = ndimage.gaussian_filter(distance, 0.7)
    changed = distance > max(_LEAST_DIFFERENCE, _NOISE_MULTIPLE * noise)
    return np.asarray(ndimage.binary_opening(changed, np.ones((3, 3), bool)), bool)


def _relit(before: NDArray[np.float64], after: NDArray[np.float64]) -> NDArray[np.float64]:
    """`before`, lit like `after`.

    Each colour has a gain that varies linearly across the picture. It is fitted by least trimmed
    squares, so that the things which moved do not count as light.
    """
    down, across = np.meshgrid(*(np.linspace(-1, 1, n) for n in before.shape[:2]), indexing="ij")
    plane = np.stack([np.ones_like(down), down, across], axis=-1)
    kept = np.ones(down.shape, bool)
    for _ in range(_FITS):
        relit = np.empty_like(before)
        for colour in range(3):
            terms = plane[kept] * before[kept, colour, None]
            gains = np.linalg.lstsq(terms.T @ terms, terms.T @ after[kept, colour])[0]
            relit[..., colour] = before[..., colour] * np.clip(plane @ gains, *_GAINS)
        relit = np.minimum(relit, 255)
        distance = abs(after - relit).max(axis=-1)
        kept = distance <= np.quantile(distance, 0.75)
    return relit
