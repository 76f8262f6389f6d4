from typing import Literal

from pydantic import BaseModel, Field


class ProcessSettings(BaseModel):
    host: str = Field(default="127.0.0.1", description="Address that services listen on.")
    metrics_host: str | None = Field(
        default=None, description="Address for `/metrics` and `/healthz`, if not `ARENA_HOST`."
    )
    metrics_port: int = Field(
        default=9100, ge=0, le=65535, description="This service's `/metrics` and `/healthz`."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        default="info", description="The least severe level to log."
    )
    event_lease_seconds: float = Field(
        default=20, ge=1, description="How soon another worker takes over a dead worker's event."
    )
    event_attempts: int = Field(default=6, ge=1, description="Tries before an event is parked.")
    event_retry_seconds: float = Field(
        default=2, ge=0, description="Delay after a first failure. Each next one is four times it."
    )
    worker_stall_seconds: float = Field(
        default=60, ge=1, description="A worker that takes no message for this long is not live."
    )
    event_limit_seconds: float = Field(
        default=3600, ge=1, description="A worker on one event for this long is not live."
    )
