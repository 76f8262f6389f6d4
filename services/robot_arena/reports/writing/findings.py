"""A model's claims as they are kept, once they have passed the checks."""

from datetime import datetime

from pydantic import BaseModel

from robot_arena.wire.api.reports import Standing

SUMMARY = "summary"
SECTIONS = {
    "overview": "Overview",
    "comparison": "Comparison with other policies",
    "strengths": "Strengths",
    "weaknesses": "Weaknesses",
    "instruction_following": "Instruction following",
    "reasoning": "Reasoning",
    "manipulation": "Manipulation",
    "robustness": "Robustness to the scene",
    "failures": "Common failures",
}


class Comparison(BaseModel):
    opponent: str | None
    category: str | None
    standing: Standing


class Finding(BaseModel):
    """A claim that passed the checks."""

    section: str
    text: str
    comparison: Comparison | None
    # The row of the behaviour table that it explains.
    behaviour: str | None = None
    # The cited sessions' ids, each with its quotation if it has one.
    quotes: dict[int, str | None]


class Writing(BaseModel):
    """The outcome of one attempt at a report."""

    model: str
    written_at: datetime
    findings: list[Finding]
    dropped: int
