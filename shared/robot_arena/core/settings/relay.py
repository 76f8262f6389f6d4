from pydantic import BaseModel, Field


class RelaySettings(BaseModel):
    relay: bool = Field(
        default=True, description="Off, evaluators are given the policies' own addresses."
    )
    relay_port: int = Field(default=8401, ge=1, le=65535, description="Port the relay listens on.")
    relay_url: str | None = Field(
        default=None,
        pattern=r"^wss?://[^/@?#]+/?$",
        description="The relay as evaluators reach it. Default: the broker's host, at that port.",
    )
    policy_networks: str = Field(
        default="",
        description="Non-public networks that may hold policy servers: CIDRs, comma-separated. "
        "`arena up` on 127.0.0.1 defaults to the loopback and private ones.",
    )
