"""JSON logs on standard error. `trace_id` follows a request through the events that it causes."""

import logging
import sys
import uuid

import structlog
from structlog.typing import Processor

# At lower levels these print URLs, headers or payloads, which can hold secrets.
_QUIET = ("alembic", "boto3", "botocore", "celery", "httpcore", "httpx", "httpx2", "kombu",
          "openai", "s3transfer", "urllib3", "websockets")  # fmt: skip

log = structlog.get_logger()


def new_trace_id() -> str:
    return uuid.uuid4().hex


def current_trace_id() -> str:
    return structlog.contextvars.get_contextvars().get("trace_id") or new_trace_id()


def configure_logs(service: str, level: str) -> None:
    annotate: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        lambda _logger, _method, entry: {**entry, "service": service},
        structlog.processors.format_exc_info,
    ]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure(
        processors=[*annotate, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.make_filtering_bound_logger(level),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(formatter(structlog.processors.JSONRenderer(), foreign_pre_chain=annotate))
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    logging.captureWarnings(True)
    for name in _QUIET:
        logging.getLogger(name).setLevel(logging.WARNING)
