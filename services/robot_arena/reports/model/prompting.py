"""A question for a model, its request body, and bounds on its size in tokens."""

import base64
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from robot_arena.core.settings import Settings

# Endpoints differ in their tokenizers. English takes about four bytes a token, so this errs high.
BYTES_PER_TOKEN = 3
_TOKENS_PER_PICTURE = 1200
# For the chat template around each message.
_TOKENS_PER_MESSAGE = 8

Data = dict[str, Any]


class Answer(BaseModel):
    """Base of reply schemas. A strict schema allows no further fields and no defaults."""

    model_config = ConfigDict(extra="forbid", strict=True)


A = TypeVar("A", bound=Answer)


@dataclass(frozen=True)
class Question(Generic[A]):
    """One request. Whatever evaluators wrote goes in `data`, never in the instructions.

    `data` comes last, so that an endpoint can cache everything before it.
    """

    model: str
    # The name of a file in `prompts/`, and the operator's or the program's additions to it.
    prompt: str
    data: Data
    answer: type[A]
    appendix: str = ""
    # Solved cases, as data and reply.
    examples: Sequence[tuple[Data, Data]] = ()
    pictures: Sequence[bytes] = ()

    def request(self) -> Data:
        messages: list[Data] = [{"role": role, "content": text} for role, text in self._messages()]
        if self.pictures:
            text = {"type": "text", "text": messages[-1]["content"]}
            messages[-1]["content"] = [text, *map(_picture, self.pictures)]
        schema = self.answer.model_json_schema()
        return {
            "model": self.model,
            "messages": messages,
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": self.answer.__name__, "strict": True, "schema": schema},
            },
        }

    def most_tokens(self) -> int:
        """An upper estimate of the prompt's tokens."""
        sizes = (len(text.encode()) // BYTES_PER_TOKEN for _, text in self._messages())
        pictures = len(self.pictures) * _TOKENS_PER_PICTURE
        return sum(size + _TOKENS_PER_MESSAGE for size in sizes) + pictures

    def fewest_tokens(self) -> int:
        """A lower bound on the prompt's tokens: one a word, or one for five characters if less."""
        text = " ".join(text for _, text in self._messages())
        return min(len(re.findall(r"[\w']+", text)), len(text) // 5)

    def _messages(self) -> list[tuple[str, str]]:
        messages = [("system", _prompt(self.prompt) + self.appendix)]
        for data, reply in self.examples:
            messages += [("user", as_json(data)), ("assistant", as_json(reply))]
        return [*messages, ("user", as_json(self.data))]


def reply_tokens(settings: Settings) -> int:
    return min(settings.llm_reply_tokens, settings.llm_context_tokens // 3)


def room_left(settings: Settings, question: Question[A]) -> int:
    """Tokens of the window that neither the question nor its reply takes."""
    return settings.llm_context_tokens - reply_tokens(settings) - question.most_tokens()


def how_many_fit(items: Iterable[object], room: int) -> int:
    """How many of the first items take at most `room` tokens as JSON."""
    count = 0
    for item in items:
        room -= len(as_json(item).encode()) // BYTES_PER_TOKEN + 1
        if room < 0:
            break
        count += 1
    return count


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


@cache
def _prompt(name: str) -> str:
    return (Path(__file__).parent / "prompts" / f"{name}.md").read_text(encoding="utf-8")


def _picture(jpeg: bytes) -> Data:
    url = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}
