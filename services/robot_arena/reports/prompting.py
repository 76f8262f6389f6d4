"""What is put to a model, and how much room it takes."""

import base64
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from robot_arena.core.settings import Settings

# Endpoints differ in their tokenizers. English takes about four bytes a token, so this errs high.
BYTES_PER_TOKEN = 3
_TOKENS_PER_PICTURE = 1200

Data = dict[str, Any]


class Answer(BaseModel):
    """A strict schema allows no further fields and no defaults."""

    model_config = ConfigDict(extra="forbid", strict=True)


A = TypeVar("A", bound=Answer)


@dataclass(frozen=True)
class Question(Generic[A]):
    """Instructions come from the prompt files alone. Whatever people wrote goes in `data`."""

    model: str
    prompts: Sequence[str]
    data: Data
    answer: type[A]
    pictures: Sequence[bytes] = ()

    def request(self) -> Data:
        schema = self.answer.model_json_schema()
        # Some endpoints enforce the schema without showing it to the model.
        rules = "\n".join([*map(_prompt, self.prompts), f"The reply's schema: {as_json(schema)}"])
        content: str | list[Data] = as_json(self.data)
        if self.pictures:
            content = [{"type": "text", "text": content}, *map(_picture, self.pictures)]
        return {
            "model": self.model,
            "messages": [
                {"role": "system", "content": rules},
                {"role": "user", "content": content},
            ],
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": self.answer.__name__, "strict": True, "schema": schema},
            },
        }

    def tokens(self) -> int:
        words = [*map(_prompt, self.prompts), self.answer.model_json_schema(), self.data]
        return tokens_in(words) + len(self.pictures) * _TOKENS_PER_PICTURE


def reply_tokens(settings: Settings) -> int:
    return min(settings.llm_reply_tokens, settings.llm_context_tokens // 3)


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def tokens_in(value: object) -> int:
    return len(as_json(value).encode()) // BYTES_PER_TOKEN + 1


def packed(items: Iterable[Data], room: int) -> Iterator[list[Data]]:
    """Runs of items, each within `room` tokens. An item that alone is over it is left out."""
    pack: list[Data] = []
    used = 0
    for item in items:
        if (size := tokens_in(item)) > room:
            continue
        if used + size > room:
            yield pack
            pack, used = [], 0
        pack.append(item)
        used += size
    if pack:
        yield pack


def as_many_as_fit(items: Iterable[Data], room: int) -> list[Data]:
    return next(packed(items, room), [])


@cache
def _prompt(name: str) -> str:
    return (Path(__file__).parent / "prompts" / f"{name}.md").read_text(encoding="utf-8")


def _picture(jpeg: bytes) -> Data:
    url = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}
