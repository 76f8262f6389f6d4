"""The task categories, and choosing one from an instruction's wording."""

import re
import unicodedata
from functools import lru_cache
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from robot_arena.reports.data_files import DataFile, read_data_file
from robot_arena.wire.api.base import MAX_INSTRUCTION, Name, Reason, Request

BUILT_IN = Path(__file__).with_name("categories.yaml")

_STEP_END = re.compile(r"[.,;:!?\n]|\b(?:and|then|but|after that|afterwards)\b")
_LEAD_IN = re.compile(
    r"^(?:(?:please|kindly|just|only|now|first|next|finally|also|robot|\w{3,}(?<!tal)ly|\d+"
    r"|(?:can|could|would|will) you|i (?:want|need) you to|you (?:should|must)|try to|go)(?: |$))+"
)
_PROHIBITION = re.compile(r"(?:do not|dont|never|avoid|without|no matter)\b")
_PREPARATION = re.compile(r"(?:grab|grasp|grip|reach|approach|look at|(?:move )?to|the|there)\b")


class Category(Request):
    name: Name
    meaning: Reason
    patterns: tuple[re.Pattern[str], ...] = ()
    # Sought in the first real step alone: closing a drawer after filling it is not the job.
    first_step_patterns: tuple[re.Pattern[str], ...] = ()


class Categories(DataFile):
    default: Name
    categories: list[Category] = Field(min_length=1, max_length=100)

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        if len(set(self.names)) < len(self.names):
            raise ValueError("two categories have the same name")
        if self.default not in self.names:
            raise ValueError(f"the default, {self.default!r}, is not one of the categories")
        return self

    @property
    def names(self) -> list[str]:
        return [category.name for category in self.categories]

    def by_wording(self, instruction: str) -> str:
        """The first category with a pattern that matches the instruction, or the default."""
        steps = _steps_of(instruction)
        first = next((step for step in steps if not _PREPARATION.match(step)), steps[0])
        for category in self.categories:
            if any(pattern.search(first) for pattern in category.first_step_patterns) or any(
                pattern.search(step) for pattern in category.patterns for step in steps
            ):
                return category.name
        return self.default


def _steps_of(instruction: str) -> list[str]:
    """What the robot is told to do, a clause at a time. Prohibitions alone give one empty step."""
    text = unicodedata.normalize("NFKC", instruction[:MAX_INSTRUCTION]).casefold()
    clauses = _STEP_END.split(re.sub("['\N{RIGHT SINGLE QUOTATION MARK}]", "", text))
    words = (" ".join(re.findall(r"\w+", clause)) for clause in clauses)
    steps = [step for each in words if (step := _LEAD_IN.sub("", each).removesuffix(" please"))]
    # A text without a word is not an order to keep still.
    return [step for step in steps if not _PROHIBITION.match(step)] or ["" if steps else "?"]


@lru_cache
def load_categories(path: Path | None = None) -> Categories:
    return read_data_file(path or BUILT_IN, Categories)
