"""Which of a platform's cameras and state each of a checkpoint's inputs is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import PIL.Image

from robot_arena.foreign.errors import DriverError
from robot_arena.wire.platforms import BUILT_IN, Platform, observation_key

STATE = "observation.state"
LIBERO = BUILT_IN["LIBERO"]
# These start from no pretrained policy, so their config has their data's cameras and image sizes.
# Others scale and pad an image themselves, and mask a camera that they are not given.
FROM_SCRATCH = ("act", "diffusion", "gaussian_actor", "tdmpc", "vqbet")


@dataclass(frozen=True)
class Inputs:
    # Under LeRobot's names. An image's shape is channels, height, width.
    shapes: Mapping[str, Sequence[int]]
    # The platform's camera for each input that is an image.
    cameras: Mapping[str, str]
    # The parts that `observation.state` joins, if the user named them.
    state: Sequence[str] = ()
    # Images are brought to their `shapes`. Otherwise they stay as the camera gives them.
    resized: bool = True
    # The checkpoint does not tell how much of `observation.state` is padding.
    state_may_be_shorter: bool = False
    # The images that it does not tell whether it was trained on.
    optional: Sequence[str] = ()
    # LIBERO renders upside down, and LeRobot turns its images outside the checkpoint.
    turned: bool = False

    @property
    def resolution(self) -> tuple[int, int] | None:
        """A policy can ask for one size only, so this is the largest."""
        sizes = [(self.shapes[name][1], self.shapes[name][2]) for name in self.cameras]
        largest = max(sizes, key=lambda size: size[0] * size[1], default=None)
        return largest if self.resized else None

    def sources(self, sizes: Mapping[str, int]) -> dict[str, list[str]]:
        """The parts of a state with these sizes that each input other than an image joins."""
        wanted = {name: shape[0] for name, shape in self.shapes.items() if name not in self.cameras}
        found, left = {}, dict(sizes)
        # `observation.state` goes last, and may take all that is left.
        for name in sorted(wanted, key=lambda name: name == STATE):
            same_size = [part for part, size in left.items() if size == wanted[name]]
            choices = [[name.removeprefix("observation.")], list(left)]
            if len(same_size) == 1:
                choices.append(same_size)
            if name == STATE and self.state:
                choices = [list(self.state)]
            for parts in choices:
                size = sum(sizes[part] for part in parts) if {*parts} <= {*sizes} else 0
                padded = name == STATE and self.state_may_be_shorter
                if size == wanted[name] or (padded and 0 < size < wanted[name]):
                    found[name] = parts
                    left = {part: size for part, size in left.items() if part not in parts}
                    break
            else:
                advice = "; --state names the parts to join" * (name == STATE)
                raise DriverError(
                    f"the checkpoint's {name} has {wanted[name]} values, and the platform's state "
                    f"is {dict(sizes)}{advice}"
                )
        return found

    def taken_from(self, step: Mapping[str, Any]) -> dict[str, Any]:
        """One step of a request, as LeRobot's observation."""
        prefix = observation_key("")
        state = {
            key.removeprefix(prefix): np.ravel(values).astype(np.float32)
            for key, values in step.items()
            if key.startswith(prefix) and np.ndim(values) < 2
        }
        sources = self.sources({name: len(values) for name, values in state.items()})
        taken = {name: np.hstack([state[part] for part in sources[name]]) for name in sources}
        for name, camera in self.cameras.items():
            if observation_key(camera) not in step and name in self.optional:
                continue
            image, (_, height, width) = step[observation_key(camera)], self.shapes[name]
            if self.resized and image.shape[:2] != (height, width):
                image = np.asarray(PIL.Image.fromarray(image).resize((width, height)))
            taken[name] = image[::-1, ::-1] if self.turned else image
        return taken


def trained_shapes(about: Mapping[str, Any]) -> dict[str, Sequence[int]]:
    """A checkpoint's inputs, without the cameras and the width of state that only its base had."""
    shapes, trained = dict(about["inputs"]), about["trained"]
    if about["type"] in FROM_SCRATCH:
        return shapes
    images = {name for name, shape in shapes.items() if len(shape) == 3}
    if STATE in trained:  # Some pad their statistics, and not their config.
        shapes[STATE] = min(shapes[STATE], trained[STATE][-1:])
    unused = images - {*trained} if images & {*trained} else set()
    return {name: shape for name, shape in shapes.items() if name not in unused}


def uncertain_cameras(about: Mapping[str, Any]) -> list[str]:
    """The images that a fine-tune does not tell whether it was trained on."""
    images = [name for name, shape in trained_shapes(about).items() if len(shape) == 3]
    certain = images if about["type"] in FROM_SCRATCH else (*about["trained"], *about["renamed"])
    return [name for name in images if name not in certain]


def match_inputs(
    about: Mapping[str, Any],
    platform: Platform | None,
    renamed: Mapping[str, str],
    state: Sequence[str],
) -> Inputs:
    """`renamed` gives the platform's name for those of the checkpoint's cameras that differ."""
    shapes, from_scratch = trained_shapes(about), about["type"] in FROM_SCRATCH
    own = {name: name.rpartition(".")[2] for name, shape in shapes.items() if len(shape) == 3}
    if unknown := [camera for camera in renamed if camera not in own.values()]:
        known = ", ".join(own.values()) or "none"
        raise DriverError(f"the checkpoint's cameras are {known}, not {unknown[0]}")
    libero = platform is not None and _is_libero(platform)
    # LeRobot's names for LIBERO's second camera, and for the only camera of a simulator.
    usual = {"image2": "wrist_image"} if libero else {}
    if platform and len(platform.cameras) == 1 and list(own) == ["observation.image"]:
        usual["image"] = platform.cameras[0]
    inputs = Inputs(
        shapes,
        {name: {**usual, **renamed}.get(each, each) for name, each in own.items()},
        state,
        resized=from_scratch,
        state_may_be_shorter=about["pads_state"] and shapes[STATE] == about["inputs"][STATE],
        optional=[name for name in about["optional"] if own[name] not in renamed],
        turned=libero,
    )
    if platform:
        inputs.sources(platform.state)
    return inputs


def looks_like_libero(about: Mapping[str, Any]) -> bool:
    shapes = trained_shapes(about)
    sizes = (about["action_width"], list(shapes.get(STATE, ())))
    return "observation.images.image" in shapes and sizes == (7, [8])


def _is_libero(platform: Platform) -> bool:
    """A lab may have its own description of it, with other limits or one camera."""
    same = (platform.state, platform.actions.keys()) == (LIBERO.state, LIBERO.actions.keys())
    return same and {*platform.cameras} <= {*LIBERO.cameras}
