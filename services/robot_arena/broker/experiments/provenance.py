"""What an experiment ran, and with what. Secrets are taken out before anything is stored."""

import re
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import joinedload

from robot_arena.core.database.tables.experiments import (
    Experiment,
    ExperimentEntry,
    Round,
    StationSetup,
)
from robot_arena.core.database.transactions import Transaction
from robot_arena.wire.api import experiments as api
from robot_arena.wire.api.rounds import RoundRequest

WITHHELD = "[withheld]"

_SECRET = r"(?:authorization|token|secret|password|passwd|api[-_]?key|headers?|credentials?)"
# A setting's name, or a flag whose value is the next argument.
_SECRET_NAME = re.compile(rf"code|(?:.*[-_.])?{_SECRET}", re.IGNORECASE)
_ASSIGNMENT = re.compile(rf"(?<![a-z])({_SECRET}[\"']?\s*[=:]|bearer ).*", re.IGNORECASE)
# The user, path and query of an address may each hold a token.
_ADDRESS = re.compile(r"\b((?:wss?|https?|tcp|rtsps?|grpc)://)(?:\S*@)?([^\s/?#]*)\S*", re.I)
# To the end of the text, since a path may hold spaces. A name on a hub, `owner/name`, is no path.
_PATH = re.compile(r"(?<![\w/])(?!//\[withheld)(?:[A-Za-z]:|~\w*|\.\.?)?[/\\]\S.*", re.DOTALL)


def without_secrets(value: Any, *, hosts: bool = True) -> Any:
    """JSON data without tokens, passwords and headers. An address keeps at most its host.

    Without `hosts`, it says of nothing where it is: on which host, or at which path.
    """
    if isinstance(value, dict):
        kept = (name for name in value if not _SECRET_NAME.fullmatch(name))
        return {name: without_secrets(value[name], hosts=hosts) for name in kept}
    if isinstance(value, list):
        return [
            WITHHELD if _is_secret_flag(flag) else without_secrets(each, hosts=hosts)
            for flag, each in zip([None, *value], value, strict=False)
        ]
    if isinstance(value, str):
        value = _ADDRESS.sub(r"\1\2" if hosts else rf"\1{WITHHELD}", value)
        value = _ASSIGNMENT.sub(rf"\1{WITHHELD}", value)
        return value if hosts else _PATH.sub(WITHHELD, value)
    return value


def note_setup(db: Transaction, place: Round, request: RoundRequest) -> None:
    """Records the station's settings and software, unless they are as it last stated them."""
    stated = without_secrets(request.model_dump(include={"settings", "software"}))
    if not any(stated.values()):
        return
    station = {"experiment_id": place.experiment_id, "station_id": request.station_id}
    own = select(StationSetup).filter_by(**station).order_by(StationSetup.id.desc())
    last = db.scalar(own.limit(1))
    if last is None or stated != {"settings": last.settings, "software": last.software}:
        db.add(StationSetup(round=place, **station, **stated))


def setups_of(db: Transaction, experiment: Experiment) -> list[StationSetup]:
    own = select(StationSetup).filter_by(experiment_id=experiment.id).order_by(StationSetup.id)
    return list(db.scalars(own.options(joinedload(StationSetup.round))))


def provenance_of(db: Transaction, experiment: Experiment, hosts: bool) -> api.Provenance:
    """Without `hosts`, addresses and paths are withheld: a lab's server may need no token."""
    return api.Provenance(
        policies=[policy_provenance(entry, hosts) for entry in experiment.entries],
        stations=[
            api.StationProvenance(
                station=setup.station_id,
                first_round=setup.round.number,
                settings=without_secrets(setup.settings, hosts=hosts),
                software=setup.software,
            )
            for setup in setups_of(db, experiment)
        ],
        seed=None if experiment.imported else experiment.seed,
        arena_version=experiment.arena_version,
    )


def policy_provenance(entry: ExperimentEntry, hosts: bool) -> api.PolicyProvenance:
    version, identity = entry.version, entry.identity
    execution, _, blend = (version.execution or "").partition(", blend ")
    stated = {"execution": execution or None, "blend": int(blend) if blend else None}
    named = {"policy": version.title} if "policy" in identity else {}
    source = entry.details.get("source") or named or {"url": identity.get("url")}
    if "command" in source and not hosts:
        # Any of its arguments may be a path from the experiment's folder.
        source = source | {"command": WITHHELD}
    return api.PolicyProvenance(
        name=entry.name,
        source={k: v for k, v in without_secrets(source, hosts=hosts).items() if v is not None},
        fingerprint=version.fingerprint,
        step=entry.details.get("step"),
        latency=entry.details.get("latency"),
        **stated | (version.policy.playback or {}),
    )


def _is_secret_flag(argument: object) -> bool:
    flag = isinstance(argument, str) and argument.startswith("-")
    return flag and (argument == "-H" or bool(_SECRET_NAME.fullmatch(str(argument))))
