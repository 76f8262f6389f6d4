"""Printing an experiment: its result on standard output, and the rest beside it."""

import json
import time
from collections.abc import Iterator

from robot_arena.cli.experiments.arenas import ChosenArena
from robot_arena.cli.output import CommandError, Format, note
from robot_arena.wire.api.experiments import Change, Experiment, Provenance

_RESULT_SECONDS = 60


def current_experiment(arena: ChosenArena, path: str) -> Experiment:
    deadline = time.monotonic() + _RESULT_SECONDS
    while not (experiment := Experiment.model_validate(arena.client.get(path))).current:
        if time.monotonic() > deadline:
            raise CommandError("its result is not up to date; is the ranking service running?")
        time.sleep(0.2)
    return experiment


def show_experiment(experiment: Experiment, arena: ChosenArena, output: Format) -> None:
    from robot_arena.cli.analysis.compare import show_result
    from robot_arena.stats import CompareResult

    if experiment.result is None:
        raise CommandError(experiment.summary or "it has no result yet")
    show_result(CompareResult.from_dict(experiment.result), output)
    used = f"{experiment.rollouts} of {experiment.budget} rollouts used"
    note(
        f"\n{experiment.name}: {experiment.state}, {used}. {experiment.stop_reason or ''}".rstrip()
    )
    for line in (*_provenance(experiment.provenance), *map(_change, experiment.changes)):
        note(line)
    for server in experiment.servers or ():
        if server.problem and experiment.state in ("running", "paused"):
            note(f"{server.name}: {server.problem}.")
    note(f"Its page, with the videos: {experiment.page(arena.client.url)}")
    if arena.started:
        note("The arena has stopped. To see the page, run `arena up`, which prints its address.")
    elif experiment.needs_sign_in:
        note("It is private, so sign in there first.")


def _provenance(provenance: Provenance) -> Iterator[str]:
    for policy in provenance.policies:
        facts = {**policy.source, "fingerprint": policy.fingerprint, **policy.settings()}
        facts["latency"] = policy.latency
        known = [
            f"{name} {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
            for name, value in facts.items()
            if value is not None
        ]
        if known:
            yield f"{policy.name}: {', '.join(known)}"
    if provenance.seed is not None:
        yield f"Seed: {provenance.seed}"


def _change(change: Change) -> str:
    about = f" of {change.policy}" if change.policy else ""
    what = f"{change.kind}{about}: {change.reason} {change.detail}".rstrip()
    when = f"{change.at.astimezone():%Y-%m-%d %H:%M}" if change.at else None
    signed = ", ".join(filter(None, (change.by, when)))
    return f"Round {change.round}, {what}" + (f" ({signed})" if signed else "")
