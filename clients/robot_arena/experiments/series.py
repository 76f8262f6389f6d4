"""A series: each run tests the policies that are new against the champion."""

from dataclasses import replace

from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from robot_arena.evaluator.errors import EvaluationError
from robot_arena.experiments.checkpoints import SOURCES
from robot_arena.experiments.file import ExperimentFile, Policy
from robot_arena.wire.api.experiments import ENDED, PolicyProvenance
from robot_arena.wire.api.series import Challenge, Series
from robot_arena.wire.api.sessions import ALL_LABELS
from robot_arena.wire.codec import WireError, unpack

_HANDSHAKE_SECONDS = 10


class NothingNew(Exception):
    """Every policy of a series has been tested. The text says so, and names the champion."""


def with_fingerprints(file: ExperimentFile) -> ExperimentFile:
    """The file, with each policy's present weights identified without loading them."""
    policies = {}
    for name, policy in file.policies.items():
        try:
            entry = policy.entry.model_copy(update={"fingerprint": _fingerprint(policy)})
        except (ValueError, OSError, WebSocketException, WireError) as error:
            why = error if policy.source else "its server does not answer"
            raise EvaluationError(f"policies: {name}: {why}") from None
        if entry.fingerprint and not entry.source:
            entry.source = {"url": entry.url}
        policies[name] = replace(policy, entry=entry)
    return replace(file, policies=policies)


def next_challenge(file: ExperimentFile, series: Series | None) -> ExperimentFile:
    """The experiment to go on with, or to start. `file` needs its fingerprints."""
    challenges = series.challenges if series else []
    unfinished = next((each for each in challenges if each.state not in ENDED), None)
    if unfinished and (unfinished.rollouts or unfinished.round_open):
        return _as_begun(file, unfinished)
    ended = [each for each in challenges if each is not unfinished]
    name = f"{file.series}-{len(ended) + 1}" if ended else file.series
    if series and series.champion and ended:
        champion = _found(file, series.champion, "the champion", "Nothing is promoted")
    elif not file.policies:
        raise NothingNew(f"Nothing is new in {file.series}: it has no checkpoint yet.")
    elif (first := file.design.get("baseline") or next(iter(file.policies))) in file.policies:
        champion = file.policies[first]
    else:
        raise EvaluationError(f"{file.path}: the baseline must be one of the policies")

    tested = [each for challenge in ended for each in challenge.provenance]
    seen, new = [*tested, _recorded(champion)], {}
    for policy in file.policies.values():
        if not any(_is_same(policy, each) for each in seen):
            new[policy.entry.name] = policy
            seen.append(_recorded(policy))
    if not new:
        raise NothingNew(f"Nothing is new in {file.series}. The champion is {champion.entry.name}.")
    if champion.entry.name in new:
        # As when `last` has won, and now stands for a later checkpoint.
        won_in = next(each.name for each in reversed(ended) if each.promoted or each is ended[0])
        champion = _named(champion, f"{champion.entry.name} ({won_in})")
    # Those that do not fit are left for the next run.
    challengers = dict(list(new.items())[: len(ALL_LABELS) - 1])
    design = {"name": unfinished.name if unfinished else name, "baseline": champion.entry.name}
    policies = {champion.entry.name: champion} | challengers
    return replace(file, design=file.design | design, policies=policies)


def _as_begun(file: ExperimentFile, challenge: Challenge) -> ExperimentFile:
    """A checkpoint that has come since is left for the next challenge."""
    advice = f"Or end this challenge with `arena experiment stop {challenge.name}`"
    policies = {
        each.name: _named(_found(file, each, "the policy", advice), each.name)
        for each in challenge.provenance
    }
    design = {"name": challenge.name, "baseline": challenge.baseline}
    return replace(file, design=file.design | design, policies=policies)


def _found(file: ExperimentFile, recorded: PolicyProvenance, role: str, advice: str) -> Policy:
    """The policy with the recorded weights: one of the file's, or else at its recorded path."""
    same = [policy for policy in file.policies.values() if _is_same(policy, recorded)]
    if same:
        return min(same, key=lambda policy: policy.entry.name != recorded.name)
    problem = "is no longer among the file's policies with those weights"
    for kind in SOURCES.keys() & recorded.source.keys():
        source = SOURCES[kind].model_validate(recorded.source)
        policy = Policy.served(recorded.name, source, recorded.latency)
        try:
            policy.entry.fingerprint, policy.entry.step = source.fingerprint(), recorded.step
        except ValueError:
            problem = f"is gone from {source.location}"
        else:
            problem = f"was overwritten at {source.location}"
            if _is_same(policy, recorded):
                return policy
    raise EvaluationError(
        f"{role} {recorded.name} {problem}. Put it back, or list a copy of it under `policies`. "
        f"{advice}"
    )


def _is_same(policy: Policy, recorded: PolicyProvenance) -> bool:
    """Without a fingerprint, a policy is known by its name."""
    entry = policy.entry
    if (entry.rows, entry.latency or 0) != (recorded.rows, recorded.latency or 0):
        return False
    # Unless the file says how a server is played, that is the server's to say.
    played = {(each.execution or "wait", each.blend or 0) for each in (entry, recorded)}
    if len(played) > 1 and (policy.source or entry.execution):
        return False
    if entry.fingerprint:
        return entry.fingerprint == recorded.fingerprint
    return entry.name == recorded.name


def _recorded(policy: Policy) -> PolicyProvenance:
    return PolicyProvenance(**policy.entry.model_dump(include={*PolicyProvenance.model_fields}))


def _named(policy: Policy, name: str) -> Policy:
    return replace(policy, entry=policy.entry.model_copy(update={"name": name}))


def _fingerprint(policy: Policy) -> str | None:
    entry = policy.entry
    if policy.source:
        return policy.source.fingerprint()
    if not entry.url or entry.openpi_config:
        return None
    headers = {"Authorization": entry.authorization} if entry.authorization else None
    with connect(entry.url, additional_headers=headers, proxy=None) as server:
        handshake = unpack(server.recv(_HANDSHAKE_SECONDS, decode=False))
    return handshake.get("fingerprint") if isinstance(handshake, dict) else None
