"""A series: experiments in which new checkpoints challenge a champion."""

from pydantic import BaseModel, Field

from robot_arena.wire.api.base import Name, Request
from robot_arena.wire.api.experiments import ExperimentSummary, PolicyProvenance


class Rate(BaseModel):
    """A policy's mean score in one experiment, with its interval."""

    policy: str
    rollouts: int
    mean: float | None
    low: float | None
    high: float | None


class Champion(PolicyProvenance):
    experiment_id: str = Field(description="Where it last played or won.")
    proved: bool = Field(description="False until one is shown to win: the baseline, or the pick.")


class Challenge(ExperimentSummary):
    """One experiment of a series. Its `baseline` is the champion that it began with."""

    promoted: str | None = Field(description="The policy that it made champion.")
    rates: list[Rate]
    provenance: list[PolicyProvenance]


class Series(BaseModel):
    name: str
    organization: str
    champion: Champion | None
    challenges: list[Challenge] = Field(description="Oldest first.")


class SeriesQuery(Request):
    organization: Name | None = Field(default=None, description="Default: yours, or the only one.")
