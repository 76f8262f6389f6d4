"""How soon `arena up --demo` fills its board and finds its dishonest lab.

python -m benchmarks.demo [--seconds N]
"""

import argparse
import tempfile
import time
from pathlib import Path

from robot_arena.demo.cast import ENTRANTS, LABS
from robot_arena.wire.client import ArenaClient
from robot_arena.wire.errors import ArenaError
from tests.support.stack import Stack

DISHONEST = {lab.name for lab in LABS if lab.favourite}
CAUGHT = "the dishonest lab is named"


def milestones(arena: ArenaClient) -> set[str]:
    try:
        board = arena.get("/leaderboard")["policies"]
    except ArenaError:
        return set()
    ranked = sum(not row["provisional"] for row in board)
    named = {finding["organization"] for finding in arena.get("/findings")["items"]} - {None}
    reached = {
        "the board has a row": bool(board),
        "a policy is ranked": ranked > 0,
        "every policy is ranked": ranked == len(ENTRANTS),
        CAUGHT: bool(named & DISHONEST),
        "AN HONEST LAB IS NAMED": bool(named - DISHONEST),
    }
    return {name for name, so in reached.items() if so}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300, help="Give up after this long.")
    limit = parser.parse_args().seconds
    began, seen = time.monotonic(), set()
    with tempfile.TemporaryDirectory() as home, Stack({"home": Path(home)}, demo=True) as stack:
        print(f"{time.monotonic() - began:4.0f} s  ready", flush=True)
        while not {CAUGHT, "every policy is ranked"} <= seen and time.monotonic() < began + limit:
            time.sleep(1)
            for name in sorted(milestones(stack.client) - seen):
                seen.add(name)
                sessions = sum(each["comparisons"] for each in stack.client.items("/policies")) // 2
                print(
                    f"{time.monotonic() - began:4.0f} s  {name} ({sessions} sessions)", flush=True
                )


if __name__ == "__main__":
    main()
