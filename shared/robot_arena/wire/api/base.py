"""Field types with their limits, paging, and the one shape of an error."""

import json
from datetime import UTC, datetime
from typing import Annotated, Any, Generic, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
)

MAX_INSTRUCTION = 2000
MAX_FEEDBACK = 20_000
MAX_PAGE = 500
MAX_RECORD = 32_000

Item = TypeVar("Item")


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not contain a NUL character")
    return text


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must be one line of printable text")
    return text


def _from_iso(value: object) -> datetime:
    # Pydantic would take 2027 or 20270301 for seconds since 1970.
    try:
        return value if isinstance(value, datetime) else datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError("must be like 2027-03-01 or 2027-03-01T14:30") from None


def _in_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 9999:
        raise ValueError("must be in a year from 1970 to 9998")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def iso_time(moment: datetime | None) -> str | None:
    """A time in UTC, as the API's models write it."""
    return moment.isoformat().replace("+00:00", "Z") if moment else None


def _small(record: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if len(text := json.dumps(record, allow_nan=False)) > MAX_RECORD or "\\u0000" in text:
        raise ValueError(f"must be at most {MAX_RECORD:,} characters of JSON, with no NUL")
    return record


def _text(shortest: int, longest: int) -> StringConstraints:
    return StringConstraints(strip_whitespace=True, min_length=shortest, max_length=longest)


Name = Annotated[str, _text(1, 200), AfterValidator(_one_line)]
Instruction = Annotated[str, _text(1, MAX_INSTRUCTION), AfterValidator(_no_nul)]
Feedback = Annotated[str, _text(0, MAX_FEEDBACK), AfterValidator(_no_nul)]
Reason = Annotated[str, _text(1, 2000), AfterValidator(_no_nul)]
# Facts that the arena keeps and shows, and does not interpret.
Record = Annotated[dict[str, JsonValue], AfterValidator(_small)]
# Without a zone, a time is in UTC.
Moment = Annotated[datetime, BeforeValidator(_from_iso), AfterValidator(_in_utc)]
Etag = Annotated[
    Name | None,
    Field(description="From the reply that this is based on. If that is out of date: 409."),
]


class Request(BaseModel):
    """A request's body or query. Unknown fields are refused."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class PageQuery(Request):
    page: int = Field(default=1, ge=1, le=1_000_000)
    per_page: int = Field(default=50, ge=1, le=MAX_PAGE)


class Page(BaseModel, Generic[Item]):
    """One page of a list."""

    page: int
    per_page: int
    has_more: bool
    items: list[Item]

    @classmethod
    def model_parametrized_name(cls, params: tuple[Any, ...]) -> str:
        """OpenAPI allows no brackets in a name."""
        return f"{params[0].__name__}Page"


class Problem(BaseModel):
    code: str
    message: str
    field: str | None = None


class ErrorReply(BaseModel):
    error: Problem
