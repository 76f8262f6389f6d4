"""How often the wording rules agree with a table's `category` column.

The rules were written from the instructions whose checksum is even, so the odd ones test them.
"""

import csv
import sys
import zlib
from pathlib import Path

from robot_arena.reports.categories import load_categories


def main(path: Path) -> None:
    categories = load_categories()
    halves: tuple[list[dict[str, str]], ...] = ([], [])
    with path.open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            halves[zlib.crc32(row["instruction"].strip().lower().encode()) % 2].append(row)
    for name, rows in zip(("development", "held out"), halves, strict=True):
        agreed = sum(categories.by_wording(row["instruction"]) == row["category"] for row in rows)
        default = sum(row["category"] == categories.default for row in rows)
        print(
            f"{name}: {agreed} of {len(rows)} agree ({agreed / len(rows):.1%});"
            f" always {categories.default}: {default / len(rows):.1%}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
