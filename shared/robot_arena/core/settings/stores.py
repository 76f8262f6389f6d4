from pathlib import Path
from typing import Self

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
    s3_region: str = Field(default="us-east-1", description="The bucket's region.")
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
        return _with_scheme(url, "postgresql", "postgres", "postgresql+psycopg")

    @field_validator("redis_url")
    @classmethod
    def _redis(cls, url: SecretStr | None) -> SecretStr | None:
        return _with_scheme(url, "redis", "rediss")

    @model_validator(mode="after")
    def _complete_s3(self) -> Self:
        if self.s3_endpoint_url and not self.s3_bucket:
            raise ValueError("ARENA_S3_ENDPOINT_URL needs ARENA_S3_BUCKET")
        if bool(self.s3_access_key_id) != bool(self.s3_secret_access_key):
            raise ValueError("ARENA_S3_ACCESS_KEY_ID and ARENA_S3_SECRET_ACCESS_KEY go together")
        return self


def _with_scheme(url: SecretStr | None, *schemes: str) -> SecretStr | None:
    if url and url.get_secret_value().partition("://")[0] not in schemes:
        raise ValueError(f"must start with {schemes[0]}://")
    return url
