"""What a policy server says of itself when a connection opens."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_IMAGE_SIDE = 1920
# Six raw 720p images, which leaves room in a frame for the rest of an observation.
MAX_IMAGE_BYTES = 6 * 720 * 1280 * 3
DEFAULT_RESOLUTION = (288, 512)

ActionSpace = Literal[
    "joint_position", "joint_velocity", "cartesian_position", "cartesian_velocity"
]
_Side = Annotated[int, Field(ge=1, le=MAX_IMAGE_SIDE)]


class PolicyConfig(BaseModel):
    """The six fields that a server declares, or that its registration states for it."""

    # A misspelt key in a registration would silently leave a default in place.
    model_config = ConfigDict(extra="forbid")

    image_resolution: tuple[_Side, _Side] | None = None
    needs_wrist_camera: bool = True
    n_external_cameras: int = Field(default=1, ge=0, le=2)
    needs_stereo_camera: bool = False
    needs_session_id: bool = False
    # No default: on a real arm a wrong guess is dangerous.
    action_space: ActionSpace

    @property
    def image_shape(self) -> tuple[int, int, int]:
        return (*(self.image_resolution or DEFAULT_RESOLUTION), 3)

    @property
    def image_keys(self) -> list[str]:
        """The images that an observation for this policy holds."""
        cameras = [f"exterior_image_{n + 1}" for n in range(self.n_external_cameras)]
        if self.needs_wrist_camera:
            cameras.append("wrist_image")
        eyes = ("left", "right") if self.needs_stereo_camera else ("left",)
        return [f"observation/{camera}_{eye}" for camera in cameras for eye in eyes]

    @model_validator(mode="after")
    def _images_fit_in_a_frame(self) -> Self:
        height, width, colours = self.image_shape
        size = len(self.image_keys) * height * width * colours
        if size > MAX_IMAGE_BYTES:
            raise ValueError(
                f"the images asked for take {size} bytes an observation and the limit is "
                f"{MAX_IMAGE_BYTES}: lower image_resolution"
            )
        return self
