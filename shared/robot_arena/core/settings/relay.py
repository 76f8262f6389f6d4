from ipaddress import IPv4Network, IPv6Network, ip_network

from pydantic import BaseModel, Field, field_validator


def parse_networks(text: str) -> list[IPv4Network | IPv6Network]:
    return [ip_network(part, strict=False) for part in text.replace(",", " ").split()]


class RelaySettings(BaseModel):
    relay: bool = Field(
        default=True, description="Off, evaluators are given the policies' own addresses."
    )
    relay_port: int = Field(default=8401, ge=1, le=65535, description="Port the relay listens on.")
    relay_url: str | None = Field(
        default=None,
        pattern=r"^wss?://([\w.-]+|\[[0-9A-Fa-f:.]+\])(:\d{1,5})?/?$",
        description="The relay as evaluators reach it. Default: the broker's host, at that port.",
    )
    policy_networks: str = Field(
        default="",
        description="Non-public networks that may hold policy servers: CIDRs, comma-separated. "
        "`arena up` on 127.0.0.1 defaults to the loopback and private ones.",
    )
    operator_networks: str = Field(
        default="", description="More such networks, for the servers of an operator's experiments."
    )
    policy_check_seconds: float = Field(
        default=30, gt=0, description="How often an idle policy server's health is checked."
    )
    policy_connect_seconds: float = Field(
        default=10, gt=0, description="Time for a policy server to connect and say what it needs."
    )
    policy_reply_seconds: float = Field(
        default=120, gt=0, description="Time for one inference, which may be a model's first."
    )
    policy_latency_seconds: float = Field(
        default=10, gt=0, description="The slowest warm inference that passes the format check."
    )
    relay_max_connections: int = Field(
        default=1000, ge=2, description="Evaluators' sockets on one replica. A session takes two."
    )
    relay_drain_seconds: float = Field(
        default=900, ge=0, description="After SIGTERM, how long open sessions may take to finish."
    )

    @field_validator("policy_networks", "operator_networks")
    @classmethod
    def _are_networks(cls, text: str) -> str:
        try:
            parse_networks(text)
        except ValueError:
            raise ValueError("must be networks such as 10.0.0.0/8, comma-separated") from None
        return text
