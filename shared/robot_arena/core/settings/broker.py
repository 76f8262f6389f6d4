import re
from typing import Literal

from pydantic import BaseModel, Field, SecretStr, field_validator


class BrokerSettings(BaseModel):
    port: int = Field(default=8400, ge=1, le=65535, description="Port of the site and the API.")
    broker_processes: int = Field(default=2, ge=1, description="gunicorn workers in a broker.")
    broker_threads: int = Field(
        default=8,
        ge=1,
        description="Database connections that each of them keeps. It computes for a quarter as "
        "many visitors at once.",
    )
    trusted_proxies: int = Field(
        default=0, ge=0, description="Proxies in front whose `X-Forwarded-*` headers are believed."
    )
    operator_token: SecretStr | None = Field(
        default=None,
        min_length=24,
        description="`arena migrate` makes this the token of the built-in operator account.",
    )
    private: bool = Field(default=False, description="Require a sign-in to read anything.")
    open_on_loopback: bool = Field(
        default=False,
        description="A request from this machine reads every experiment with no sign-in. "
        "`arena up` turns it on if it listens only on loopback, with no proxy.",
    )
    pairing: Literal["coverage", "uniform"] = Field(
        default="coverage", description="How pairs are drawn."
    )
    session_idle_seconds: float = Field(
        default=1800, gt=0, description="An open session expires after this long without activity."
    )
    correction_seconds: float = Field(
        default=1800, ge=0, description="How long an evaluator can correct a closed session."
    )
    conflict_rule: Literal["off", "auto", "own", "strict"] = Field(
        default="own",
        description="`own`: nobody is assigned their organization's policies. `strict`: also, only "
        "organizations with no policy in the pool count. `auto`: `own` once two "
        "organizations have accounts. `arena up` defaults to `auto`, or on loopback to `off`.",
    )
    unfinished_allowance: int = Field(
        default=20,
        ge=0,
        description="Unfinished sessions a day, beyond one for each finished one, before a wait.",
    )
    requests_per_minute: int = Field(
        default=6000, ge=1, description="For each account or visitor, in each broker process."
    )
    failed_sign_ins_per_minute: int = Field(
        default=60, ge=1, description="Wrong codes and tokens for each address, likewise."
    )
    max_upload_bytes: int = Field(default=2**30, ge=1, description="The largest upload request.")

    @field_validator("operator_token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token is None:
            return None
        # An inner = would make the Authorization header a list of parameters.
        if not re.fullmatch("[ -<>-~]+=*", text := token.get_secret_value().strip()):
            raise ValueError("must be printable ASCII, with = only at its end")
        return SecretStr(text)
