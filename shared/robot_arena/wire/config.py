"""What a policy server says of itself when a connection opens."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

MAX_IMAGE_SIDE = 1920

ActionSpace = Literal[
    "joint_position", "joint_velocity", "cartesian_position", "cartesian_velocity"
]
_Side = Annotated[int, Field(ge=1, le=MAX_IMAGE_SIDE)]


class PolicyConfig(BaseModel):
    """Other keys are dropped, since they could name the policy."""

    image_resolution: tuple[_Side, _Side] | None = None
    needs_wrist_camera: bool = True
    n_external_cameras: int = Field(default=1, ge=0, le=2)
    needs_stereo_camera: bool = False
    needs_session_id: bool = False
    # No default: on a real arm a wrong guess is dangerous.
    action_space: ActionSpace
