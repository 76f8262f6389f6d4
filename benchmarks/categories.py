"""How often the wording rules agree with a table's `category` column.

python -m benchmarks.categories ../shared/data/task_categories.csv
"""

import csv
import sys
from pathlib import Path

from robot_arena.reports.labelling.categories import load_categories


def main(path: Path) -> None:
    categories = load_categories()
    with path.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    agreed = sum(categories.by_wording(row["instruction"]) == row["category"] for row in rows)
    default = sum(row["category"] == categories.default for row in rows)
    print(
        f"{agreed} of {len(rows)} agree ({agreed / len(rows):.1%});"
        f" always {categories.default}: {default / len(rows):.1%}"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
