"""Requests to the model endpoint, with a cache, a budget and a response to each failure."""

import hashlib
import re
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, Field, ValidationError
from sqlalchemy import delete
from werkzeug.http import parse_date

from robot_arena.core.clock import now
from robot_arena.core.database.tables.reports import ModelReply
from robot_arena.core.database.transactions import lock
from robot_arena.core.events.delivery import Park
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from robot_arena.reports.metrics import FAILURES, REPLIES, TOKENS
from robot_arena.reports.model import budget
from robot_arena.reports.model.prompting import A, Question, as_json, reply_tokens
from robot_arena.wire.problems import plain

if TYPE_CHECKING:
    import openai

KEEP_REPLIES = timedelta(days=90)
PAUSE_SECONDS = 30
LONGEST_PAUSE_SECONDS = 86_400

_TOO_LARGE = re.compile(r"request too large|context[ _](length|size|window)", re.IGNORECASE)
_Count = Annotated[int, Field(ge=0, le=10**9)] | None


class BadReply(Exception):
    """An unusable reply. Asking again may help."""


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Details(BaseModel):
    reasoning_tokens: _Count = None


class _Usage(BaseModel):
    prompt_tokens: _Count = None
    completion_tokens: _Count = None
    total_tokens: _Count = None
    completion_tokens_details: _Details | None = None

    def output_tokens(self) -> int:
        """Reply and reasoning. Some endpoints leave reasoning out of `completion_tokens`."""
        details, output = self.completion_tokens_details, self.completion_tokens or 0
        if details and (details.reasoning_tokens or 0) > output:
            output += details.reasoning_tokens or 0
        return max(output, (self.total_tokens or 0) - (self.prompt_tokens or 0))


class _Completion(BaseModel):
    """The parts of a reply that are used. The client library validates none of them."""

    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None

    @property
    def prompt_tokens(self) -> int:
        return (self.usage and self.usage.prompt_tokens) or 0


def ask(runtime: Runtime, question: Question[A]) -> A:
    """The model's answer, from the cache if it was asked before."""
    settings, request = runtime.settings, question.request()
    key = hashlib.sha256(as_json([str(settings.llm_url), request]).encode()).hexdigest()
    with runtime.database.read() as db:
        if kept := db.get(ModelReply, key):
            REPLIES.labels(question.model, "cache").inc()
            return question.answer.model_validate(kept.reply)
    completion = _complete(runtime, question)
    if _prompt_was_cut(runtime, question, completion.prompt_tokens):
        FAILURES.labels(question.model, "prompt_cut").inc()
        raise Park(
            f"the endpoint cut the prompt to {completion.prompt_tokens} tokens: raise its window"
            " (in Ollama, OLLAMA_CONTEXT_LENGTH), and set ARENA_LLM_CONTEXT_TOKENS no higher"
        )
    answer = _parse(completion.choices[0], question)
    with runtime.database.write() as db:
        lock(db, key)
        db.merge(ModelReply(key=key, reply=answer.model_dump(mode="json", by_alias=True)))
    REPLIES.labels(question.model, "endpoint").inc()
    return answer


def forget_old_replies(runtime: Runtime) -> None:
    with runtime.database.write() as db:
        db.execute(delete(ModelReply).where(ModelReply.created_at < now() - KEEP_REPLIES))


def _prompt_was_cut(runtime: Runtime, question: Question[A], counted: int) -> bool:
    """Whether the endpoint read only part of the prompt, going by the tokens that it counted."""
    if 0 < counted < question.fewest_tokens():
        return True
    # A small cut leaves a count that is just a window's size, but so may chance. If it was
    # chance, a longer prompt counts more.
    if counted > 1990 and min(-counted % 1000, -counted % 1024) <= 4:
        longer = replace(question, appendix=f"{question.appendix}\n{'Reply with JSON only. ' * 4}")
        return _complete(runtime, longer).prompt_tokens <= counted + 4
    return False


def _complete(runtime: Runtime, question: Question[A]) -> _Completion:
    settings, model = runtime.settings, question.model
    request = question.request()
    request[settings.llm_reply_limit_field] = reply_tokens(settings)
    if settings.llm_temperature is not None:
        request["temperature"] = settings.llm_temperature
    most_tokens = question.most_tokens() + reply_tokens(settings)
    day = budget.reserve(runtime, most_tokens)
    import openai  # slow to import, and many arenas have no model

    # If the cost is unknown, as after a time-out, the whole reservation stays charged.
    used = most_tokens
    try:
        with _client(settings) as client:
            reply = client.chat.completions.with_raw_response.create(**request)
        completion = _Completion.model_validate_json(reply.content)
        if usage := completion.usage:
            used = completion.prompt_tokens + usage.output_tokens() or used
            TOKENS.labels(model, "prompt").inc(completion.prompt_tokens)
            TOKENS.labels(model, "completion").inc(usage.output_tokens())
        return completion
    except ValidationError:
        raise _bad_reply(
            model, "malformed", "the endpoint's reply is not a chat completion"
        ) from None
    except openai.APITimeoutError:
        raise _bad_reply(model, "timeout", "no reply within ARENA_LLM_TIMEOUT_SECONDS") from None
    except openai.APIConnectionError:
        used = 0
        FAILURES.labels(model, "down").inc()
        raise budget.pause(runtime, "the endpoint cannot be reached", PAUSE_SECONDS) from None
    except openai.APIStatusError as error:
        used = 0
        raise _status_failure(runtime, model, error) from None
    finally:
        budget.settle(runtime, day, most_tokens, used)


def _client(settings: Settings) -> "openai.OpenAI":
    import openai

    assert settings.llm_url
    local = settings.llm_url.host in ("localhost", "127.0.0.1", "[::1]")
    # Each is given, or the library would send what it finds in OPENAI_* to this endpoint.
    return openai.OpenAI(
        base_url=str(settings.llm_url),
        api_key=settings.llm_api_key.get_secret_value() if settings.llm_api_key else "none",
        default_headers={"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit},  # type: ignore[dict-item]
        timeout=settings.llm_timeout_seconds,
        max_retries=0,
        # Neither a redirect nor a proxy may take a local model's requests elsewhere.
        http_client=openai.DefaultHttpxClient(follow_redirects=False, trust_env=not local),
    )


def _status_failure(runtime: Runtime, model: str, error: "openai.APIStatusError") -> Exception:
    """The exception that parks, postpones or retries the event after this error status."""
    status, said = error.status_code, error.response.text
    if key := runtime.settings.llm_api_key:
        said = said.replace(key.get_secret_value(), "[key]")
    message = f"the endpoint answered {status}: {' '.join(said[:500].split())}"
    outcome: Exception
    if status == 402 or "insufficient_quota" in (error.code, error.type):
        reason, outcome = "quota", budget.EndpointRefused(message)
    elif status == 413 or (status in (400, 429) and _TOO_LARGE.search(said)):
        advice = "lower ARENA_LLM_REPLY_TOKENS or ARENA_LLM_CONTEXT_TOKENS"
        reason, outcome = "too_large", Park(f"the request is too large: {advice}; {message}")
    elif status in (429, 502, 503):
        seconds = _retry_after(error.response.headers.get("Retry-After", ""))
        reason = "rate_limit" if status == 429 else "down"
        outcome = budget.pause(runtime, message, seconds)
    elif status in (401, 404, 405) or status < 400:
        reason, outcome = "rejected", budget.EndpointRefused(message)
    elif status in (408, 409) or status >= 500:
        reason, outcome = "server_error", BadReply(message)
    else:
        reason, outcome = "rejected", Park(message)
    FAILURES.labels(model, reason).inc()
    return outcome


def _retry_after(header: str) -> float:
    try:
        seconds = float(header)
    except ValueError:
        moment = parse_date(header)
        seconds = (moment - now()).total_seconds() if moment else PAUSE_SECONDS
    return min(seconds, LONGEST_PAUSE_SECONDS) if seconds > 1 else 1


def _parse(choice: _Choice, question: Question[A]) -> A:
    if choice.message.refusal or choice.finish_reason == "content_filter":
        raise _bad_reply(question.model, "refusal", "the model declined to answer")
    if choice.finish_reason == "length":
        raise _bad_reply(
            question.model, "cut_off", "the reply was cut off: see ARENA_LLM_REPLY_TOKENS"
        )
    try:
        return question.answer.model_validate_json(choice.message.content or "")
    except ValidationError as error:
        problem = plain(error.errors()[0]["msg"])
        raise _bad_reply(
            question.model, "malformed", f"the reply breaks its schema: {problem}"
        ) from None


def _bad_reply(model: str, reason: str, message: str) -> BadReply:
    FAILURES.labels(model, reason).inc()
    return BadReply(message)
