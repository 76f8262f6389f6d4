"""Every `ARENA_*` environment variable, typed. Each service's own are in a file of this package."""

from pydantic import ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from robot_arena.core.settings.broker import BrokerSettings
from robot_arena.core.settings.ledger import LedgerSettings
from robot_arena.core.settings.media import MediaSettings
from robot_arena.core.settings.process import ProcessSettings
from robot_arena.core.settings.ranking import RankingSettings
from robot_arena.core.settings.relay import RelaySettings
from robot_arena.core.settings.reports import ReportSettings
from robot_arena.core.settings.stores import StoreSettings
from robot_arena.core.settings.web import WebSettings
from robot_arena.errors import UserError
from robot_arena.wire.problems import plain

__all__ = ["Settings", "SettingsError", "load_settings"]


class SettingsError(UserError):
    pass


class Settings(
    WebSettings,
    ReportSettings,
    RankingSettings,
    LedgerSettings,
    MediaSettings,
    RelaySettings,
    BrokerSettings,
    ProcessSettings,
    StoreSettings,
    BaseSettings,
):
    model_config = SettingsConfigDict(
        env_prefix="ARENA_", env_ignore_empty=True, extra="forbid", allow_inf_nan=False
    )


def load_settings() -> Settings:
    """Read the environment. A message names the variable but not its value, which may be secret."""
    try:
        return Settings()
    except ValidationError as error:
        problems = (
            "".join(f"ARENA_{str(name).upper()}: " for name in problem["loc"][:1])
            + plain(problem["msg"])
            for problem in error.errors()
        )
        raise SettingsError("; ".join(problems)) from None
