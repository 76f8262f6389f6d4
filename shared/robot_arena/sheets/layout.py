"""Which layout a sheet has, and which column is what. `checks` refuses what stays in doubt."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

import numpy as np

from robot_arena.sheets import checks, fields
from robot_arena.sheets.cells import Column, cell_key, clean_text, is_missing, name_key, number
from robot_arena.sheets.checks import are_nested, counts_rows, is_condition, is_key
from robot_arena.sheets.fields import ACTION, ID_FIELDS, ROLLOUT_FIELDS, has_word, is_one_of
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.headers import column_flag, header_key, quoted
from robot_arena.sheets.numbers import codes_of, form_of, is_score
from robot_arena.sheets.options import ReadOptions
from robot_arena.sheets.tables import TableError

Named = dict[str, Column]
Cells = Literal["scores", "fractions", "counts", "rates"]

_TRIAL = re.compile(r"(trial|episode|rollout|attempt|t)?(?:ep|round|run|try|seed|r)?[\W_]*(\d+)")
_SCORED = ("score", "successes", "rate", "progress_a", "progress_b")


class Kind(StrEnum):
    VERDICTS = "sides and a verdict"
    WINS = "wins"
    WINNERS = "winner and loser"
    SIDES = "a row a comparison"
    POLICIES = "a column a policy"
    TRIALS = "a column a trial"
    ROLLOUTS = "a row a rollout"
    TASKS = "a column a task"


@dataclass(frozen=True)
class Layout:
    """How a sheet of rollouts is read."""

    kind: Kind
    across: Sequence[str]
    """The side, policy, trial or task that each column of scores stands for."""
    cells: Cells
    """What those columns hold: a rollout's score, or totals as 7/10, as 7 or as 70%."""
    columns: Mapping[str, Sequence[Column]]
    """For each field, one column, or one for each of `across`."""
    spare: Sequence[Column]
    """Other columns that may describe a rollout's policy, setting or scene."""

    @property
    def name(self) -> str:
        totals = "totals" if self.kind is Kind.ROLLOUTS else f"totals, {self.kind}"
        return str(self.kind) if self.cells == "scores" else totals


def detect_comparisons(grid: Grid, options: ReadOptions) -> Kind:
    for kind, needed in _COMPARISON_RULES.items():
        if all(field in grid for field in needed):
            checks.check_comparisons(grid, options, has_verdicts=kind is not Kind.WINS)
            return kind
    raise checks.no_comparisons(grid)


def detect_rollouts(grid: Grid, options: ReadOptions, files: int) -> tuple[Grid, Layout]:
    """`grid` is from `with_fields`, and is returned without the fields that did not fit.

    `files` is how many are read together, or 0 if this one was given its policy's name.
    """
    grid = _with_measures(grid, options)
    found = ((kind, rule(grid, options)) for kind, rule in _ROLLOUT_RULES)
    kind, scores = next((each for each in found if each[1]), (Kind.ROLLOUTS, {}))
    if not scores:
        raise checks.no_rollouts(grid)
    grid = _with_ids(grid, kind, options)
    columns = {name: [grid[name]] for name in grid.fields if name in grid and name not in _SCORED}
    columns["score"] = list(scores.values())
    for field in ("rollouts", "seconds", "steps") if kind in (Kind.POLICIES, Kind.SIDES) else ():
        for own in (_beside(grid, noun) for noun in (field, *ROLLOUT_FIELDS[field])):
            if own.keys() >= scores.keys():
                columns[field] = [own[name] for name in scores]
    if kind is Kind.SIDES:
        columns["policy"] = columns.pop("policy_a") + columns.pop("policy_b")
    if kind is Kind.SIDES and "task" not in options.column:
        # In an arena most instructions are used once, so there the categories are the tasks.
        tasks = filter(None, (grid.get("task"), grid.find("category")))
        shared = [c for c in tasks if c.name.lower() == "task" or 3 * len(c.values) <= len(grid)]
        columns["task"] = [column for column in shared if "" not in column.values][:1]
    cells = _cells(grid, kind, columns, options)
    # In a row of totals, a time is a mean.
    unread = ("rollouts",) if cells == "scores" else (*ID_FIELDS, "cycle", "seconds", "steps")
    columns = {field: each for field, each in columns.items() if each and field not in unread}
    spare = [c for c in grid.others() if not any(c in each for each in columns.values())]
    if kind is Kind.ROLLOUTS:
        checks.check_rows(grid, scores[""], options, files, are_totals=cells != "scores")
    elif kind is Kind.POLICIES and not options.policy:
        checks.check_policies(grid, scores, files)
    spare = [c for c in spare if is_one_of(c.name, fields.NAME_PARTS) or is_condition(c)]
    return grid, Layout(kind, list(scores), cells, columns, spare)


def with_fields(grid: Grid, options: ReadOptions) -> Grid:
    """Match the headers to fields of rollouts, `eval.success` and `Success (1/0)` included."""
    headers, name = [column.name for column in grid.columns], ""
    if any(headers.count(h) > 1 and is_one_of(h, ROLLOUT_FIELDS["score"]) for h in headers):
        for column, above in zip(grid.columns, [*grid.above, *[""] * len(headers)], strict=False):
            name = clean_text(above) or name  # each policy's name is above its first column
            if column.name and headers.count(column.name) > 1:
                column.header = f"{name} {column.name}"
    measure = options.column.get("score")
    if measure and not grid.find(measure) and _beside(grid, measure):
        options = replace(options, column={**options.column, "score": ""})  # as in oak_progress
    plain = [fields.plain_key(header) for header in headers]
    full = {key: header for key, header in zip(plain, headers, strict=True) if plain.count(key) < 2}
    names = {
        field: [full.get(header_key(name), name) for name in (field, *others)]
        for field, others in fields.SIDE_FIELDS.items()
    }
    sides = grid.with_fields(names, options)
    if "policy" not in options.column and _sides(sides, options):
        return sides
    return grid.with_fields({field: names[field] for field in ROLLOUT_FIELDS}, options)


def _with_measures(grid: Grid, options: ReadOptions) -> Grid:
    """`time` may be the time of day, `error` a distance, and `step` a checkpoint or a length."""

    def fits(field: str, column: Column) -> bool:
        if field in ("error", "failure"):
            forms = ("words", "flags") if field == "error" else ("words",) * column.holds_names
            return form_of(column) in forms
        rows, numbers = np.bincount(column.codes), [number(t.rstrip("s")) for t in column.sample]
        is_setting = field == "steps" and 5 <= rows.min() == rows.max()
        return not is_setting and 10 * sum(n is None or n > 1e6 for n in numbers) < len(numbers)

    for field in {"seconds", "steps", "failure", "error"} - options.column.keys():
        if field in grid and (len(grid.fields[field]) > 1 or not fits(field, grid[field])):
            grid = grid.assign(**{field: None})
    if (step := grid.find("step")) and not any(map(grid.get, ("successes", "rate", "rollouts"))):
        rows = np.bincount(step.codes)
        is_counted = "episode" in grid and is_key(grid, "policy", "task", "episode")
        is_uneven = rows.min() < 5 or (is_counted and rows.min() < rows.max())
        if is_uneven and step not in map(grid.find, options.column.values()):
            policy = grid.get("policy")
            grid = grid.assign(steps=step, policy=None if policy is step else policy)
    # `successful_items` of `total_items` are one rollout's progress, not so many rollouts.
    items = [c for c in grid.columns if has_word(c.name, fields.ITEMS)]
    totals = [column for column in items if re.search("total|max", column.name, re.I)]
    done = [c for c in items if re.search("succ|complet|done|placed|correct", c.name, re.I)]
    are_items = len(totals) == len(done) == 1 and "out_of" not in options.column
    if are_items and _clear_score(grid, options) in (None, done[0]):
        return grid.assign(score=done[0], out_of=totals[0], successes=None, rollouts=None)
    return grid


def _with_ids(grid: Grid, kind: Kind, options: ReadOptions) -> Grid:
    """Which columns tell one rollout's scene from another's."""
    policies, tasks = (len(grid[name].values) if name in grid else 1 for name in ("policy", "task"))
    for field, most in (("round", 5 / tasks), ("seed", 5)):
        # Five values, each run ten times or more, are rooms or the seeds of whole runs.
        values = len(grid[field].values) if field in grid else 0
        if values <= min(most, len(grid) / (10 * policies * tasks)) and field not in options.column:
            grid = grid.assign(**{field: None})
    if kind is not Kind.ROLLOUTS or "episode" in grid or "episode" in options.column:
        return grid
    for column in grid.others():
        # A video that is in several rows, or whatever each rater scored once, is one rollout.
        rated, key = grid.assign(episode=column), ("policy", "task", "episode")
        recurs = 1 < len(column.values) <= len(grid) / 1.5
        is_rated = "rater" in grid and recurs and is_key(rated, *key, "rater")
        is_video = is_one_of(column.name, fields.VIDEO) and form_of(column) != "flags"
        if (is_rated or is_video) and not is_key(rated, *key):
            return rated
    return grid


# Each rule gives the columns of scores, if the sheet has its layout.


def _sides(grid: Grid, _: ReadOptions) -> Named:
    if "policy_a" not in grid or "policy_b" not in grid:
        return {}
    scored = {side: grid[field] for side in "AB" if (field := f"progress_{side.lower()}") in grid}
    if len(scored) == 2 and any(column.sample for column in scored.values()):
        return scored
    has_names = "preference" in grid and form_of(grid["policy_a"]) == "words"
    return dict.fromkeys("AB", grid["preference"]) if has_names else {}


def _by_measure(grid: Grid, options: ReadOptions) -> Named:
    """Columns such as `oak_success`, or those that --policy names."""
    if "policy" in grid or "successes" in grid or _clear_score(grid, options):
        return {}
    wanted, told = set(map(cell_key, options.policy)), options.column.get("score")
    usual = ["successes", "success_rate", "score", *ROLLOUT_FIELDS["score"]]
    for each in [told] if told else usual:
        found = _beside(grid, each)
        if chosen := {name: c for name, c in found.items() if cell_key(name) in wanted}:
            return chosen
        found = {name: c for name, c in found.items() if not fields.NOT_A_POLICY.fullmatch(name)}
        if len(found) > 1 and not _are_stages(found):
            return found
    return _by_name([(c.name, c) for c in grid.others() if cell_key(c.name) in wanted])


def _trials(grid: Grid, options: ReadOptions) -> Named:
    """Trials 1, 2, 3 and so on, whatever totals stand beside them."""
    found = {c: match for c in grid.others() if (match := _TRIAL.fullmatch(c.name.casefold()))}
    if len(found) < 2 or "episode" in grid or any(map(options.column.get, _SCORED)):
        return {}
    numbers = [int(match[2][:9]) for match in found.values()]
    are_counted = len(found) > 2 and numbers[0] < 2 and (np.diff(numbers) == 1).all()
    if "policy" not in grid and not (are_counted and all(match[1] for match in found.values())):
        return {}  # 1, 2, 3 or run 1, run 2 may be the policies
    is_rollout = "score" in grid and form_of(grid["score"]) == "flags"
    fits = not any(map(grid.get, _SCORED)) or (are_counted and form_of(*found) == "flags")
    return {column.name: column for column in found} if fits and not is_rollout else {}


def _rollouts(grid: Grid, options: ReadOptions) -> Named:
    score, totals = grid.get("score"), grid.get("successes") or grid.get("rate")
    if totals and not options.column.get("score"):
        # A rollout's row may also carry a running rate, or the successes of its stages.
        is_told = any(map(options.column.get, _SCORED))
        if not score or is_told or form_of(score) == "counts" or is_key(grid, "policy", "task"):
            return {"": totals}
    if score:  # beside a column for each policy, `result` may say which of them won
        names = {cell_key(column.name) for column in grid.others() if "policy" not in grid}
        return {"": score} if names.isdisjoint(map(cell_key, score.sample)) else {}
    if _are_stages(stages := _beside(grid, "success")) and are_nested(*stages.values()):
        return {"": list(stages.values())[-1]}
    coded = [column for column in grid.others() if _is_coded(column, options)]
    return {"": coded[0]} if len(coded) == 1 else {}


def _tasks(grid: Grid, options: ReadOptions) -> Named:
    """A paper's table, with a row for each policy."""
    forms = ("fractions", "counts", "numbers", "flags") if options.rollouts else ("fractions",)
    found = {c.name: c for c in grid.others() if c.sample and not fields.is_summary(c.name)}
    found = {name: column for name, column in found.items() if form_of(column) in forms}
    return found if "policy" in grid and "task" not in grid and len(found) > 1 else {}


def _policies(grid: Grid, options: ReadOptions) -> Named:
    def holds_scores(column: Column) -> bool:
        words = " ".join(fields.words_of(re.sub(r"\(\w{1,3}\)$", "", column.name)))
        if not words or fields.NOT_A_POLICY.fullmatch(words) or column.name.endswith("?"):
            return False
        if form_of(column) == "counts" and len(column.values) > 5 and counts_rows(column):
            return False
        # Counted by row, so that a typing error is refused and does not hide a policy.
        odd = column.having(lambda text: not (is_missing(text) or is_score(text)))
        are_scores = any(map(is_score, column.sample)) and odd.mean() < 0.5
        return are_scores or _is_coded(column, options)

    if "policy" in grid or options.policy:
        return {}
    found = _by_name([(column.name, column) for column in grid.others() if holds_scores(column)])
    return found if len(found) > 1 and not _are_stages(found) else {}


_COMPARISON_RULES = {
    Kind.VERDICTS: ("policy_a", "policy_b", "preference"),
    Kind.WINS: ("policy_a", "policy_b", "wins_a", "wins_b"),
    Kind.WINNERS: ("preference", "loser"),
}
_ROLLOUT_RULES: Sequence[tuple[Kind, Callable[[Grid, ReadOptions], Named]]] = (
    (Kind.SIDES, _sides),
    (Kind.POLICIES, _by_measure),
    (Kind.TRIALS, _trials),
    (Kind.ROLLOUTS, _rollouts),
    (Kind.TASKS, _tasks),
    (Kind.POLICIES, _policies),
)


def _cells(grid: Grid, kind: Kind, columns: dict[str, list[Column]], options: ReadOptions) -> Cells:
    """Whether the cells are totals. If a `count` is their size, it becomes `rollouts`."""
    if kind in (Kind.SIDES, Kind.TRIALS) or options.column.get("rollouts") == "":
        return "scores"
    scores, sizes = columns["score"], columns.pop("rollouts", [])
    first, form = scores[0], "flags" if "out_of" in grid else form_of(*scores)
    is_wide, has_ids = kind is not Kind.ROLLOUTS, "episode" in grid or "round" in grid
    a_row_a_task = kind is Kind.TASKS or is_key(grid, "policy", "suite", "task")
    is_rate = first is grid.get("rate") or (is_wide and "successrate" in header_key(first.name))
    is_named = is_rate or first is grid.get("successes")
    is_success = is_wide or is_one_of(first.name, fields.SUCCESS + fields.OUTCOME)
    if form == "fractions":
        if is_named or (is_success and a_row_a_task):
            return "fractions"
        if is_success and not has_ids and not is_wide:
            grid.warnings.append(
                f"Each cell such as {first.sample[0]} was read as one rollout's progress. If it is"
                f" a total of rollouts, add {column_flag('successes', first.name)}"
            )
        return "scores"
    sizes = sizes or (columns.pop("count", []) if is_named else [])
    is_sure = is_named or "rollouts" in options.column
    is_sure |= is_success and (form == "counts" or (form == "numbers" and a_row_a_task))
    if sizes and not is_sure and (has_ids or sizes[0].sample == ["1"] or counts_rows(sizes[0])):
        sizes = []
    for field, may_count in (("rollouts", sizes), ("count", has_ids and "count" in grid)):
        if may_count and not is_sure and not is_wide and field not in options.column:
            raise TableError(
                f"{quoted(grid[field].name)} may say how many rollouts a row stands for. If so, add"
                f" {column_flag(field, grid[field].name)}; if it is one, add --column {field}="
            )
    if sizes or options.rollouts or ("failures" in grid and is_sure):
        columns["rollouts"] = sizes
        in_percent = is_rate or options.progress_scale or "%" in first.name or form == "numbers"
        if in_percent and first is not grid.get("successes"):
            return "rates"
        if options.rollouts and not sizes and not is_named:
            checks.check_counts(scores, options.rollouts)
        return "counts"
    may_be_rates = is_wide and a_row_a_task and "task" in grid and form != "flags" and not has_ids
    if is_named or may_be_rates:
        advice = (
            f"Totals need the number of rollouts. If each cell under {quoted(first.name)} is a"
            " success rate or a total, say of how many, as --rollouts 50 or --column"
            " rollouts=HEADER. If it is one rollout's score, add --column rollouts="
        )
        if is_named or any("%" in text for column in scores for text in column.sample):
            raise TableError(advice)
        grid.warnings.append(f"Each cell was read as one rollout. {advice}")
    return "scores"


def _beside(grid: Grid, measure: str) -> Named:
    return _by_name([(n, c) for c in grid.others() if (n := fields.name_beside(c.name, measure))])


def _by_name(found: Sequence[tuple[str, Column]]) -> Named:
    named: Named = {}
    for name, column in found:
        if twice := [each for each in named if name_key(each) == name_key(clean_text(name))]:
            raise TableError(f"There is more than one column for {quoted(twice[0])}. Rename one.")
        named[clean_text(name)] = column
    return {n.upper(): c for n, c in named.items()} if sorted(named) == ["a", "b"] else named


def _clear_score(grid: Grid, options: ReadOptions) -> Column | None:
    """The column of scores, unless a header such as `result` leaves it in doubt."""
    score = grid.get("score")
    is_vague = score and "score" not in options.column and is_one_of(score.name, fields.OUTCOME)
    return None if is_vague else score


def _is_coded(column: Column, options: ReadOptions) -> bool:
    return not codes_of(options).keys().isdisjoint(map(cell_key, column.sample))


def _are_stages(columns: Named) -> bool:
    return len(columns) > 1 and all(has_word(name, ACTION) for name in columns)
