"""Merging the spellings of an organization, on the operator's word only."""

import unicodedata
from collections.abc import Iterable, Sequence

from robot_arena.sheets import TableError
from robot_arena.wire.api.people import Alias, NewOrganization
from robot_arena.wire.client import ArenaClient


def apply_aliases(client: ArenaClient, flags: Sequence[str], spellings: Iterable[str]) -> None:
    """Every `--alias` is checked before any is applied, since a merge cannot be undone."""
    pairs = [[part.strip() for part in flag.partition("=")[::2]] for flag in flags]
    known = {*map(_key, spellings), *_organizations(client)}
    for flag, pair in zip(flags, pairs, strict=True):
        if not all(part.isprintable() and 0 < len(part) <= 200 for part in pair):
            raise TableError(f'--alias {flag!r} must look like "SPELLING=NAME"')
        if _key(pair[0]) not in known:
            raise TableError(f"--alias: neither the data nor the arena has {pair[0]!r}")
    for spelling, name in pairs:
        names = _organizations(client)
        if _key(name) not in names:
            client.post("/organizations", NewOrganization(name=name))
        if names.get(_key(spelling), "") != names.get(_key(name)):
            client.post("/organizations/aliases", Alias(alias=spelling, organization=name))


def _organizations(client: ArenaClient) -> dict[str, str]:
    return {
        _key(spelling): organization["name"]
        for organization in client.items("/organizations")
        for spelling in (organization["name"], *organization["aliases"])
    }


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
