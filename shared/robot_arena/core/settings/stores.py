from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, SecretStr, field_validator, model_validator


class StoreSettings(BaseModel):
    home: Path = Field(
        default=Path("~/.robot-arena"),
        validate_default=True,
        description="Folder for whichever of the database, queue and objects has no server.",
    )
    database_url: SecretStr | None = Field(default=None, description="A `postgresql://` URL.")
    redis_url: SecretStr | None = Field(
        default=None, description="A `redis://` or `rediss://` URL."
    )
    s3_bucket: str | None = Field(default=None, description="Bucket for videos. It must exist.")
    s3_endpoint_url: str | None = Field(
        default=None, pattern="^https?://", description="The S3 server, unless it is AWS."
    )
    s3_public_url: str | None = Field(
        default=None,
        pattern="^https?://",
        description="The S3 server as evaluators reach it, if not at the endpoint.",
    )
    s3_direct_uploads: bool = Field(
        default=True, description="Give evaluators presigned URLs to upload to."
    )
    s3_region: str = Field(
        default="us-east-1",
        pattern="^[A-Za-z]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?$",
        description="The bucket's region.",
    )
    s3_access_key_id: str | None = Field(
        default=None, description="S3 key. Without one, boto3 looks in its usual places."
    )
    s3_secret_access_key: SecretStr | None = Field(default=None, description="The key's secret.")

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @field_validator("database_url")
    @classmethod
    def _postgresql(cls, url: SecretStr | None) -> SecretStr | None:
        if url:
            # Slow to import, and most commands need no database.
            from sqlalchemy import make_url

            _check_scheme(url, "postgresql", "postgres", "postgresql+psycopg")
            with _parsing_url():
                if "@" in (make_url(url.get_secret_value()).host or ""):
                    raise ValueError
        return url

    @field_validator("redis_url")
    @classmethod
    def _redis(cls, url: SecretStr | None) -> SecretStr | None:
        if url:
            _check_scheme(url, "redis", "rediss")
            with _parsing_url():
                parts = urlsplit(url.get_secret_value())
                _port, _database = parts.port, int(parts.path.strip("/") or 0)
        return url

    @field_validator("s3_endpoint_url", "s3_public_url")
    @classmethod
    def _s3(cls, url: str | None) -> str | None:
        if url:
            from botocore.utils import is_valid_uri

            with _parsing_url():
                if urlsplit(url).port == 0 or not is_valid_uri(url):
                    raise ValueError
        return url

    @model_validator(mode="after")
    def _complete_s3(self) -> Self:
        if self.s3_endpoint_url and not self.s3_bucket:
            raise ValueError("ARENA_S3_ENDPOINT_URL needs ARENA_S3_BUCKET")
        if bool(self.s3_access_key_id) != bool(self.s3_secret_access_key):
            raise ValueError("ARENA_S3_ACCESS_KEY_ID and ARENA_S3_SECRET_ACCESS_KEY go together")
        return self


def _check_scheme(url: SecretStr, *schemes: str) -> None:
    if not url.get_secret_value().startswith(tuple(f"{scheme}://" for scheme in schemes)):
        raise ValueError(f"must start with {schemes[0]}://")


@contextmanager
def _parsing_url() -> Iterator[None]:
    """The parsers' own messages quote the URL, which may hold a password."""
    try:
        yield
    except ValueError:
        raise ValueError(
            "is malformed: check its host and port, and percent-encode any password"
        ) from None
