import json
import threading
from datetime import timedelta

import pytest
from prometheus_client import REGISTRY
from pydantic import ValidationError
from sqlalchemy import delete, update
from werkzeug.http import http_date

from robot_arena.core.clock import now
from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.database.tables.reports import ModelDay
from robot_arena.core.settings import Settings
from robot_arena.reports.metrics import BudgetGauges
from robot_arena.reports.scheduling import QUEUED_AT_ONCE
from robot_arena.reports.tasks import queue_model_work
from tests.reports.model_server import Completion, ModelServer, Raw, failure, honest

pytestmark = pytest.mark.parametrize("backend", ["embedded"])


def counted(name, **labels):
    return REGISTRY.get_sample_value(f"arena_llm_{name}_total", {"model": "writer", **labels}) or 0


def used_today(rig):
    return list(BudgetGauges(rig.runtime).collect())[1].samples[0].value


def one_task(rig, instruction="lift the cup"):
    """A session without feedback, which needs a label and no reading."""
    return rig.add(instruction=instruction, feedback="")


def two_tasks(rig):
    return one_task(rig) + one_task(rig, "lift the pen")


def models_of(rig, sessions):
    return [rig.label(session)["model"] for session in sessions]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Completion('{"category": "Tool', "length"), "cut_off"),
        (Completion('{"category": "Tool'), "malformed"),
        (Completion('{"category": "Tool Use"}'), "malformed"),
        (Completion("[" * 100_000), "malformed"),
        (Completion(None, refusal="I cannot"), "refusal"),
        (Raw(200, "<html>Sign in</html>", {"Content-Type": "text/html"}), "malformed"),
        (Raw(200, '{"choices": []}'), "malformed"),
        (Raw(500, "<html>\0</html>"), "server_error"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_reply_is_retried_then_parked_and_never_cached(with_model, server, reply, reason):
    rig, before = with_model(), counted("failures", reason=reason)
    server.answers["label"] = reply
    sessions = one_task(rig)
    rig.drain()
    (row,) = rig.undone()
    assert row.parked_at and models_of(rig, sessions) == [None]
    assert len(server.asked) == counted("failures", reason=reason) - before == 2

    server.answers.clear()
    rig.api.operator.post(f"/parked-events/{row.id}/retry")
    rig.drain()
    assert models_of(rig, sessions) == ["writer"]


@pytest.mark.parametrize("as_date", [False, True])
def test_a_rate_limit_holds_all_work_for_as_long_as_it_says(with_model, server, as_date):
    until = now() + timedelta(hours=2)
    header = http_date(until) if as_date else "7200"
    server.answers["label"] = failure(429, "rate_limit_exceeded", Retry_After=header)
    rig = with_model()
    sessions = two_tasks(rig)
    rig.drain()
    assert len(server.asked) == 1 and used_today(rig) == 0
    for row in rig.undone():
        assert row.attempts == 0 and abs(row.due_at - until) < timedelta(minutes=10)
    server.answers.clear()
    rig.later()
    assert models_of(rig, sessions) == ["writer"] * 2


@pytest.mark.parametrize(
    "reply", [failure(429, "insufficient_quota"), failure(401, "invalid_api_key", "not sk-secret")]
)
def test_no_quota_or_a_wrong_key_stops_requests_until_the_operator_acts(with_model, server, reply):
    server.answers["label"] = reply
    rig = with_model(llm_api_key="sk-secret")
    sessions = two_tasks(rig)
    rig.drain()
    rig.later()
    (parked,) = rig.api.operator.get("/parked-events")["items"]
    assert len(server.asked) == 1
    assert f"answered {reply.status}" in parked["error"] and "sk-secret" not in parked["error"]
    server.answers.clear()
    rig.api.operator.post(f"/parked-events/{parked['id']}/retry")
    rig.later()
    assert models_of(rig, sessions) == ["writer"] * 2


def test_a_refusal_holds_requests_whatever_the_outbox_says(with_model, server):
    server.answers["label"] = failure(401, "invalid_api_key")
    rig = with_model()
    one_task(rig)
    rig.drain()
    with rig.runtime.database.write() as db:
        db.execute(delete(OutboxRow))
    one_task(rig, "lift the pen")
    rig.drain()
    assert len(server.asked) == 1


@pytest.mark.parametrize(
    "reply",
    [
        failure(429, "rate_limit_exceeded", "Request too large for m on tokens per min (TPM)"),
        failure(400, "context_length_exceeded"),
        Raw(413, "no"),
    ],
    ids=lambda reply: str(reply.status),
)
def test_a_request_that_is_too_large_is_parked_and_holds_up_nothing(with_model, server, reply):
    server.answers["label"] = lambda asked: (
        reply if "pen" in asked.data["instruction"] else honest(asked)
    )
    rig = with_model()
    sessions = two_tasks(rig)
    rig.drain()
    (row,) = rig.undone()
    assert row.parked_at and "lower ARENA_LLM_REPLY_TOKENS" in row.error
    assert models_of(rig, sessions) == ["writer", None] and len(server.asked) == 2


def with_window(tokens):
    """An endpoint that reads so many tokens of a prompt, and answers as if it had read all."""

    def answer(asked):
        usage = {"prompt_tokens": min(asked.tokens, tokens), "completion_tokens": 20}
        return Completion(json.dumps(honest(asked)), usage=usage)

    return answer


@pytest.fixture
def long_list(tmp_path):
    """Behaviours that make a prompt of over 2,048 tokens."""
    names = ["froze", *(f"habit {letter}" for letter in "abcdefghijklmnopqrstuvwx")]
    listed = [{"name": name, "meaning": "unexpectedly " * 28} for name in names]
    (path := tmp_path / "long.yaml").write_text(json.dumps({"behaviours": listed}))
    return path


@pytest.mark.parametrize("window", [300, 2048], ids=["far too small", "a little too small"])
def test_nothing_is_published_from_a_prompt_that_was_cut(with_model, server, long_list, window):
    server.answers["read"] = with_window(window)
    rig, before = with_model(behaviours_file=long_list), counted("failures", reason="prompt_cut")
    rig.add(feedback="A froze.")
    rig.drain()
    (row,) = rig.undone()
    assert row.parked_at and "OLLAMA_CONTEXT_LENGTH" in row.error
    assert counted("failures", reason="prompt_cut") - before == 1
    assert rig.report().behaviours is None

    server.answers.clear()
    rig.api.operator.post(f"/parked-events/{row.id}/retry")
    rig.drain()
    assert rig.report().behaviours.sessions == 1 and rig.undone() == []


def test_a_prompt_that_happens_to_be_a_windows_size_is_not_taken_for_cut(
    with_model, server, long_list
):
    def counting_from_2048(asked):
        usage = {"prompt_tokens": 2048 + asked.tokens - server.jobs("read")[0].tokens}
        return Completion(json.dumps(honest(asked)), usage=usage)

    server.answers["read"] = counting_from_2048
    rig = with_model(behaviours_file=long_list)
    rig.add(feedback="A froze.")
    rig.drain()
    assert rig.report().behaviours.sessions == 1


@pytest.mark.parametrize(
    "usage",
    [
        {"completion_tokens": 920, "completion_tokens_details": {"reasoning_tokens": 900}},
        {"completion_tokens": 20, "completion_tokens_details": {"reasoning_tokens": 900}},
        {"completion_tokens": 20, "total_tokens": 1420, "completion_tokens_details": None},
    ],
    ids=["included", "apart", "in the total alone"],
)
def test_reasoning_tokens_are_charged_once(with_model, server, usage):
    usage = {"prompt_tokens": 500, **usage}
    server.answers["label"] = lambda asked: Completion(json.dumps(honest(asked)), usage=usage)
    rig = with_model()
    one_task(rig)
    rig.drain()
    assert used_today(rig) == 1420


def test_many_failures_stop_new_requests_until_they_are_retried(with_model, server, monkeypatch):
    monkeypatch.setattr("robot_arena.reports.scheduling.MOST_FAILED", QUEUED_AT_ONCE)
    server.answers["label"] = failure(400, "no_such_field")
    rig = with_model()
    sessions = rig.add(QUEUED_AT_ONCE + 1, feedback="")
    rig.drain()
    queue_model_work(rig.runtime)
    rig.drain()
    assert len(server.asked) == QUEUED_AT_ONCE
    server.answers.clear()
    for row in rig.undone():
        rig.api.operator.post(f"/parked-events/{row.id}/retry")
    rig.drain()
    assert set(models_of(rig, sessions)) == {"writer"}


def test_an_outage_uses_up_no_attempts(with_model, server):
    server.stop()
    rig = with_model()
    two_tasks(rig)
    for _ in range(4):
        rig.later()
    assert [(row.attempts, row.parked_at) for row in rig.undone()] == [(0, None)] * 2
    assert rig.report().overall.comparisons == 2


def test_a_time_out_is_charged_in_full(with_model, server):
    released = threading.Event()
    server.answers["label"] = lambda asked: released.wait(60) and honest(asked)
    server.handle_error = lambda *_: None
    rig = with_model(llm_timeout_seconds=0.2, event_attempts=1)
    one_task(rig)
    rig.drain()
    released.set()
    assert "ARENA_LLM_TIMEOUT_SECONDS" in rig.undone()[0].error
    assert used_today(rig) > rig.runtime.settings.llm_reply_tokens


def test_the_budget_pauses_work_until_the_next_day(with_model, server):
    rig, before = with_model(llm_daily_tokens=20_000), counted("tokens", kind="prompt")
    first = one_task(rig)
    rig.drain()
    prompt = server.asked[0].tokens
    assert (used_today(rig), counted("tokens", kind="prompt") - before) == (prompt + 20, prompt)
    with rig.runtime.database.write() as db:
        db.execute(update(ModelDay).values(tokens=19_000))
    sessions = first + two_tasks(rig)
    rig.drain()
    # The instruction that was seen before is answered from the cache, which is free.
    assert models_of(rig, sessions) == ["writer", "writer", None] and len(server.asked) == 1
    assert "daily budget" in rig.undone()[0].error
    with rig.runtime.database.write() as db:
        db.execute(update(ModelDay).values(day=now().date() - timedelta(days=1)))
    rig.later()
    assert models_of(rig, sessions) == ["writer"] * 3


def test_requests_go_to_the_endpoint_alone_with_its_own_key(with_model, server, monkeypatch):
    elsewhere = ModelServer()
    for name in ("OPENAI_BASE_URL", "HTTP_PROXY"):
        monkeypatch.setenv(name, elsewhere.url)
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "private")
    server.answers["label"] = Raw(307, "", {"Location": f"{elsewhere.url}/chat/completions"})
    rig = with_model(llm_reply_limit_field="max_tokens")
    one_task(rig)
    rig.drain()
    elsewhere.stop()
    (asked,) = server.asked
    assert elsewhere.asked == [] and "private" not in str(asked.headers)
    assert set(asked.body) == {"model", "messages", "response_format", "max_tokens"}


def test_a_temperature_is_sent_if_one_is_set(with_model, server):
    rig = with_model(llm_temperature=0)
    one_task(rig)
    rig.drain()
    assert server.asked[0].body["temperature"] == 0


def test_schemas_are_strict(with_model, server):
    rig = with_model()
    rig.add(5)
    rig.drain()
    assert {asked.job for asked in server.asked} == {"label", "read", "report"}
    for asked in server.asked:
        schema = asked.body["response_format"]["json_schema"]["schema"]
        for each in (schema, *schema.get("$defs", {}).values()):
            assert each["additionalProperties"] is False
            assert set(each["required"]) == set(each["properties"])


@pytest.mark.parametrize("values", [{"llm_text_model": "m"}, {"llm_url": "http://127.0.0.1:9/v1"}])
def test_a_model_and_an_endpoint_go_together(backend, values):
    with pytest.raises(ValidationError, match="set ARENA_LLM_URL together with"):
        Settings(**values)
