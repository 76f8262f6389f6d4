"""An unattended experiment, while the relay that it uses is killed again and again."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.rollout_cost import toy_policies, write_experiment
from tests.support.services import Service, Services

ROLLOUTS_A_KILL = 12


def outlasts_the_relay(arena: Services, relay: Service, kills: int) -> Iterator[str]:
    """Yields what is wrong afterwards."""

    def rollouts() -> int:
        return sum(each["rollouts"] for each in arena.client.items("/experiments"))

    budget = ROLLOUTS_A_KILL * (kills + 1)
    with toy_policies(2) as urls, ThreadPoolExecutor() as threads:
        file = write_experiment(Path(arena.settings["home"]), "faults", urls, budget, tasks=1)
        run = threads.submit(arena.run, "experiment", "run", file, "--jobs", 1)
        for kill in range(kills):
            while rollouts() <= ROLLOUTS_A_KILL * kill and not run.done():
                time.sleep(0.05)
            relay.stop()
            if run.done():
                yield f"it had ended before kill {kill + 1}"
            # Longer than a station would need to use up its attempts.
            time.sleep(3)
            relay.start().wait()
        if error := run.exception():
            yield f"the command failed: {error}"
    (summary,) = arena.client.items("/experiments")
    ended = arena.client.get(f"/experiments/{summary['experiment_id']}")
    if ended["rollouts"] != budget:
        yield f"{ended['rollouts']} of {budget} rollouts count"
    kinds = [change["kind"] for change in ended["changes"]]
    if set(kinds) - {"rerun"} or len(kinds) > kills:
        yield f"{kills} kills left these changes: {kinds}"
