"""Sessions on two of every service, while each is killed and each store is stopped or wiped.

python -m benchmarks.faults [--sessions 1000] [--rounds 4] [--seed 0]
"""

import argparse
import contextlib
import queue
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import psutil
from sqlalchemy import func, select

from benchmarks import fault_checks as checks
from benchmarks.fault_experiment import outlasts_the_relay
from benchmarks.fault_load import PATIENCE, Acknowledged, Evaluator
from robot_arena.core.database.tables.outbox import OutboxRow
from robot_arena.core.events.outbox import PARKED, WAITING
from robot_arena.core.runtime import Runtime
from robot_arena.core.settings import Settings
from tests.support.policy_servers import PolicyServer
from tests.support.servers import Garage, Postgres, Redis, Server
from tests.support.services import WORKERS, Service, Services
from tests.support.waiting import free_port, wait_for

EVALUATORS = 6
OWNER = "owner@example.org"

Fault = tuple[str, Callable[[], None]]


@dataclass
class Outcome:
    sessions: int
    retries: int
    faults: Counter[str]
    problems: dict[str, list[str]]


def kill(replicas: Sequence[Service], chance: random.Random) -> None:
    victim = chance.choice(replicas)
    victim.stop()
    victim.start().wait()


def crash(server: Server, how: signal.Signals, seconds: float) -> None:
    server.process.send_signal(how)
    server.process.wait(PATIENCE)
    time.sleep(seconds)
    server.start()


def pause(server: Server, seconds: float) -> None:
    process = psutil.Process(server.process.pid)
    process.suspend()
    time.sleep(seconds)
    process.resume()


def run(sessions: int, rounds: int, seed: int, **settings: Any) -> Outcome:
    chance = random.Random(seed)
    with ExitStack() as stack:
        postgres, redis, garage = (
            stack.enter_context(kind()) for kind in (Postgres, Redis, Garage)
        )
        stores = {"home": stack.enter_context(tempfile.TemporaryDirectory())}
        stores |= postgres.fresh() | redis.fresh() | garage.fresh()
        # Enough credit for half of the sessions, so that both kinds of draw occur.
        settings |= {"credit_opening": sessions // 2, "requests_per_minute": 10**6}
        arena = stack.enter_context(Services(stores, broker_processes=1, **settings))
        runtime = Runtime.open(Settings(**stores))
        stack.callback(runtime.database.engine.dispose)
        names = ("broker", "relay", *WORKERS)
        first = arena.start(*names)
        second = arena.start(*names, port=free_port(), relay_port=free_port())
        brokers = [f"http://127.0.0.1:{replicas[0].port}" for replicas in (first, second)]
        evaluators = _set_up(arena, brokers, stack.enter_context(PolicyServer()).url)

        kinds: list[Fault] = [
            *(
                (f"kill {one.name}", partial(kill, (one, two), chance))
                for one, two in zip(first, second, strict=True)
            ),
            # SIGQUIT is PostgreSQL's crash: no checkpoint, and recovery at the next start.
            ("crash PostgreSQL", partial(crash, postgres, signal.SIGQUIT, 1)),
            ("kill Garage", partial(crash, garage, signal.SIGKILL, 2)),
            ("wipe Redis", partial(crash, redis, signal.SIGKILL, 1)),
            # Longer than the clients' socket time-out.
            ("pause Redis", partial(pause, redis, 7)),
        ]
        faults = [fault for _ in range(rounds) for fault in chance.sample(kinds, len(kinds))]
        results = _load(evaluators, sessions, faults, chance)
        experiment = list(outlasts_the_relay(arena, first[names.index("relay")], rounds))

        def events(condition: Any) -> int:
            with runtime.database.read() as db:
                return db.execute(select(func.count(OutboxRow.id)).where(condition)).scalar_one()

        with contextlib.suppress(AssertionError):
            wait_for(lambda: events(WAITING) == 0, PATIENCE)
        left = {"waiting": events(WAITING), "parked": events(PARKED)}
        problems = {
            "Every event was handled": (
                f"{count} {state}" for state, count in left.items() if count
            ),
            "Every service is live": (
                service.name for service in first + second if not _is_live(service)
            ),
            "Every acknowledged result is counted once": checks.counted_once(arena, results),
            "Every acknowledged video plays": checks.videos_play(arena, results),
            "An experiment outlasts its relay": experiment,
            "The ledger balances": checks.ledger_balances(arena, runtime, results, OWNER),
            "The board is an offline fit of the export": checks.board_is_the_exports(arena),
        }
        return Outcome(
            len(results),
            sum(evaluator.retries for evaluator in evaluators),
            Counter(name for name, _ in faults),
            {claim: list(found) for claim, found in problems.items()},
        )


def _is_live(service: Service) -> bool:
    return service.process.poll() is None and bool(service.get("/healthz").is_success)


def _set_up(arena: Services, brokers: list[str], policy_url: str) -> list[Evaluator]:
    api = arena.client
    api.post("/accounts", {"email": OWNER, "organization": "makers"})
    for number in range(5):
        api.post(
            "/policies",
            {"name": f"policy-{number}", "url": f"{policy_url}?{number}", "owner": OWNER},
        )
        api.post(f"/policies/policy-{number}/approve")
    wait_for(lambda: all(policy["in_pool"] for policy in api.items("/policies")))
    people = ({"email": f"{n}@example.org", "organization": f"lab-{n}"} for n in range(EVALUATORS))
    return [Evaluator(brokers, api.post("/accounts", person)) for person in people]


def _load(
    evaluators: Sequence[Evaluator], sessions: int, faults: Sequence[Fault], chance: random.Random
) -> list[Acknowledged]:
    """The sessions go in batches, and each fault strikes while a batch is under way."""
    idle: queue.SimpleQueue[Evaluator] = queue.SimpleQueue()
    for evaluator in evaluators:
        idle.put(evaluator)

    def one(number: int) -> Acknowledged:
        evaluator = idle.get()
        try:
            return evaluator.run_session(number)
        finally:
            idle.put(evaluator)

    results: list[Acknowledged] = []
    with ThreadPoolExecutor(len(evaluators)) as threads:
        for turn, (_, strike) in enumerate(faults):
            batch = threads.map(one, range(turn, sessions, len(faults)))
            # After a first verdict, so that the workers are busy too.
            results.append(next(batch))
            time.sleep(chance.uniform(0, 0.05))
            strike()
            results += batch
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=4, help="How often each fault strikes.")
    parser.add_argument("--seed", type=int, default=0)
    outcome = run(**vars(parser.parse_args()))
    print(f"{outcome.sessions} sessions, {outcome.retries} requests tried again")
    print(", ".join(f"{name} {count} times" for name, count in sorted(outcome.faults.items())))
    for claim, problems in outcome.problems.items():
        print(
            f"{claim}: {f'NO, {len(problems)} problems' if problems else 'yes'}",
            *problems[:5],
            sep="\n  ",
        )
    sys.exit(any(outcome.problems.values()))


if __name__ == "__main__":
    main()
