"""Bringing a camera's image to the size that a policy asks for."""

import math

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from robot_arena.wire import droid
from robot_arena.wire.config import MAX_IMAGE_BYTES, PolicyConfig

Image = NDArray[np.uint8]

_BILINEAR, _LANCZOS = PIL.Image.Resampling.BILINEAR, PIL.Image.Resampling.LANCZOS


def fitted(image: Image, config: PolicyConfig, *, official: bool = False) -> Image:
    """Stretched as torchvision does it or, with `pad_images`, padded as openpi does.

    On the `official` platform it is stretched as that client does it, which takes twice as long.
    """
    if config.native_images:
        return _within_a_frame(image, config)
    height, width, _ = config.image_shape
    if image.shape[:2] == (height, width):
        return image
    source = PIL.Image.fromarray(image)
    if not config.pad_images:
        return np.asarray(source.resize((width, height), _LANCZOS if official else _BILINEAR))
    inner = largest_within((source.height, source.width), (height, width))
    return padded(np.asarray(source.resize(inner[::-1], _BILINEAR)), config)


def _within_a_frame(image: Image, config: PolicyConfig) -> Image:
    """`image` as it is, or reduced by a whole factor if a request could not hold all its like."""
    excess = image.size * config.history * len(config.cameras) / MAX_IMAGE_BYTES
    if excess <= 1:
        return image
    return np.asarray(PIL.Image.fromarray(image).reduce(math.ceil(math.sqrt(excess))))


def for_official_client(config: PolicyConfig) -> PolicyConfig:
    """What to ask of a client that only stretches: the camera's proportions, to be padded later."""
    config = config.model_copy(update={"native_images": False, "takes_seed": False})
    if not config.pad_images:
        return config
    size = largest_within(droid.CAMERA_PROPORTIONS, config.image_shape[:2])
    return config.model_copy(update={"image_resolution": size, "pad_images": False})


def largest_within(proportions: tuple[int, int], frame: tuple[int, int]) -> tuple[int, int]:
    """The largest height and width of these proportions that fit in `frame`."""
    height, width = proportions
    if width * frame[0] >= height * frame[1]:
        return max(height * frame[1] // width, 1), frame[1]
    return frame[0], max(width * frame[0] // height, 1)


def padded(image: Image, config: PolicyConfig) -> Image:
    """`image` in the centre of a black one of the policy's size."""
    frame = np.zeros(config.image_shape, np.uint8)
    height, width, _ = image.shape
    top, left = (frame.shape[0] - height) // 2, (frame.shape[1] - width) // 2
    frame[top : top + height, left : left + width] = image
    return frame
