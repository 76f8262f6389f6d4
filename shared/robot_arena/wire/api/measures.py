"""What is measured about an episode, and the conditions of its scene.

A measure is declared here and nowhere else. An episode's report, its stored row, the API's
replies and the export's columns all follow this model.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from robot_arena.wire.api.base import Feedback, Name

MAX_CONDITIONS = 20

Steps = Annotated[int, Field(ge=0, le=10_000_000)]
_Amount = Annotated[float, Field(ge=0, le=1e9, allow_inf_nan=False)]

# success: the task was done. limit: it ran out of steps or time. stopped: by the evaluator.
# finished: the simulator or the lab's command ended it. crashed: the policy failed.
Ending = Literal["success", "limit", "stopped", "finished", "crashed"]

# One scene's set-up, such as {"position": "P3", "object": "sponge"}.
Conditions = Annotated[dict[Name, Name], Field(max_length=MAX_CONDITIONS)]


class Measures(BaseModel):
    """Null means that it was not measured. Times are in seconds; in a simulator, simulated ones."""

    seconds: _Amount | None = Field(default=None, description="Start to end, waits included.")
    steps: Steps | None = None
    ended: Ending | None = Field(default=None, description="Why it ended.")
    rate: _Amount | None = Field(default=None, description="The actions a second achieved.")
    inference_median: _Amount | None = Field(default=None, description="Request to chunk.")
    inference_max: _Amount | None = None
    waited: _Amount | None = Field(default=None, description="How long the arm had no action.")
    limited: Annotated[float, Field(ge=0, le=1)] | None = Field(
        default=None, description="The share of steps whose action the platform's limits changed."
    )
    failure: Name | None = Field(default=None, description="Why it failed, by the evaluator.")
    note: Feedback | None = None

    def measured(self) -> dict[str, Any]:
        """The measures that have a value, without the fields that a subclass adds."""
        return self.model_dump(include=set(Measures.model_fields), exclude_none=True)
