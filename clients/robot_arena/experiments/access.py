"""Who runs an experiment, and the account and platform that its station uses."""

from collections.abc import Callable
from dataclasses import dataclass

from robot_arena.evaluator.config import Config
from robot_arena.evaluator.errors import EvaluationError
from robot_arena.evaluator.journal import write_whole
from robot_arena.experiments.identity import digest
from robot_arena.wire.api.experiments import ExperimentSummary
from robot_arena.wire.api.people import Account, NewAccount, Role
from robot_arena.wire.api.platforms import store_platform
from robot_arena.wire.api.series import Series
from robot_arena.wire.client import ArenaClient, segment
from robot_arena.wire.errors import ArenaError
from robot_arena.wire.platforms import Platform

# For the built-in operator, who has none.
DEFAULT_ORGANIZATION = "My lab"


@dataclass(frozen=True)
class Access:
    client: ArenaClient
    account: Account
    organization: str
    # Whether the arena runs on this machine.
    own_arena: bool = False

    @classmethod
    def of(
        cls, client: ArenaClient, organization: str | None = None, *, own_arena: bool = False
    ) -> "Access":
        try:
            account = Account.model_validate(client.get("/account"))
        except ArenaError as error:
            if error.status not in (401, 403):
                raise
            raise EvaluationError(
                f"an experiment on {client.url} needs your token ({error}). Set ARENA_URL and "
                "ARENA_TOKEN, or add --local to use an arena on this machine"
            ) from None
        organization = organization or account.organization or DEFAULT_ORGANIZATION
        return cls(client, account, organization, own_arena)

    def find(self, name: str) -> ExperimentSummary | None:
        """The summary of the organization's experiment of this name."""
        named = map(ExperimentSummary.model_validate, self.client.items("/experiments", name=name))
        wanted = self.organization.casefold()
        return next((each for each in named if each.organization.casefold() == wanted), None)

    def series(self, name: str) -> Series | None:
        try:
            path = f"/series/{segment(name)}"
            return Series.model_validate(self.client.get(path, organization=self.organization))
        except ArenaError as error:
            if error.code != "not_found":
                raise
            return None

    def station_code(self, station: Config, own_id: str) -> str:
        """The secret with which the station plays rounds. An operator's station gets an account."""
        account = self.account
        if account.organization == self.organization and station.code:
            return station.code
        if account.organization == self.organization and Role.EVALUATOR in account.roles:
            return self.client.http.headers["Authorization"].removeprefix("Bearer ")
        if Role.OPERATOR not in account.roles:
            raise EvaluationError(
                f"station: code: give that of an evaluator of {self.organization}"
            )
        # Kept, since a new code would end the station's open round. The address is no key,
        # because a local arena's port may differ from run to run.
        kept = station.folder / f"code-{digest(account.created_at, self.organization)}"
        if not kept.exists():
            write_whole(kept, self._new_code(own_id).encode())
        return kept.read_text().strip()

    def add_platform(self, platform: Platform, tell: Callable[[str], None]) -> None:
        """Stores a robot's own description, unless the arena has one or only an operator may."""
        if Role.OPERATOR in self.account.roles:
            try:
                store_platform(self.client, platform)
            except ArenaError as error:
                if error.status != 409:
                    raise
                tell(f"Warning: the arena's platform stays in force ({error}).")

    def _new_code(self, station: str) -> str:
        email = f"station-{station}-{digest(self.organization)[:4]}@localhost"
        account = NewAccount(email=email, organization=self.organization, roles=[Role.EVALUATOR])
        try:
            return str(self.client.post("/accounts", account)["code"])
        except ArenaError as error:
            if error.status != 409:
                raise
        return str(self.client.post(f"/accounts/{segment(email)}/credentials")["code"])
