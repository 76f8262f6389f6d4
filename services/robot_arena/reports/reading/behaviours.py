"""The behaviours that a model may find in feedback."""

from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from robot_arena.reports.data_files import DataFile, read_data_file
from robot_arena.reports.reading.sentences import split_sentences
from robot_arena.reports.writing.findings import SECTIONS
from robot_arena.wire.api.base import Name, Reason, Request

BUILT_IN = Path(__file__).with_name("behaviours.yaml")
# What a model says of a sentence that states no behaviour. Small models shun an empty list.
NONE = "none"

_SECTIONS = [key for key in SECTIONS if key != "comparison"]


class Behaviour(Request):
    name: Name
    meaning: Reason
    section: str = "overview"

    @field_validator("section")
    @classmethod
    def _is_a_section(cls, section: str) -> str:
        if section not in _SECTIONS:
            raise ValueError(f"must be one of {', '.join(_SECTIONS)}")
        return section


class Behaviours(DataFile):
    behaviours: list[Behaviour] = Field(min_length=1, max_length=50)
    # Each is the feedback of one made-up session: its sentences, with their behaviours.
    examples: list[dict[Reason, list[Name]]] = Field(default=[], max_length=20)

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        if len({NONE, *self.names}) <= len(self.names):
            raise ValueError(f"two behaviours have the same name, or one is called {NONE!r}")
        used = {name for example in self.examples for names in example.values() for name in names}
        if unknown := used - set(self.names):
            raise ValueError(f"an example has {min(unknown)!r}, which is not a behaviour")
        return self

    @property
    def names(self) -> list[str]:
        return [behaviour.name for behaviour in self.behaviours]

    @cached_property
    def solved(self) -> list[tuple[dict[str, Any], dict[str, Any]]]:
        """Each sentence of the examples, as a model is asked about it and should reply."""
        return [
            ({"sentence": sentence.text}, dict.fromkeys(sentence.labels, names or [NONE]))
            for example in self.examples
            for text, names in example.items()
            for sentence in split_sentences(text, "AB")
        ]


@lru_cache
def load_behaviours(path: Path | None = None) -> Behaviours:
    return read_data_file(path or BUILT_IN, Behaviours)
