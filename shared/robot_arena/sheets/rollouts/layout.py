"""Which layout a sheet of rollouts has, and which column is what. All guesses about it are here."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Literal

import numpy as np

from robot_arena.sheets.cells import Column, clean_text, is_missing, name_key
from robot_arena.sheets.grid import Grid
from robot_arena.sheets.headers import column_flag, header_key, listed, quoted
from robot_arena.sheets.numbers import counts_rows, form_of, is_score, number, yes_or_no
from robot_arena.sheets.options import ReadOptions
from robot_arena.sheets.rollouts import fields
from robot_arena.sheets.rollouts.checks import check_counts, check_rollouts, check_totals
from robot_arena.sheets.rollouts.fields import ACTION, FIELDS, SUCCESS, has_word, is_one_of
from robot_arena.sheets.rollouts.rows import is_summary
from robot_arena.sheets.rollouts.scenes import splits
from robot_arena.sheets.rollouts.scores import code_advice, codes_of
from robot_arena.sheets.rollouts.table import group_numbers
from robot_arena.sheets.tables import TableError

Named = dict[str, Column]
Cells = Literal["scores", "fractions", "counts", "rates"]

_TRIAL = re.compile(r"(trial|episode|rollout|attempt|t)?(?:ep|round|run|try|seed|r)?[\W_]*(\d+)")
_ITEMS = re.compile("items|objects|subtasks|stages|parts|blocks|points")
_SCORED = ("score", "successes", "rate", "progress_a", "progress_b")
_BESIDE = {"rollouts": FIELDS["rollouts"], "seconds": FIELDS["seconds"], "steps": ("steps",)}


class Kind(StrEnum):
    SIDES = "a row a comparison"
    POLICIES = "a column a policy"
    TRIALS = "a column a trial"
    ROLLOUTS = "a row a rollout"
    TASKS = "a column a task"


@dataclass(frozen=True)
class Layout:
    kind: Kind
    scores: Named
    """The columns of scores, each by the side, policy, trial or task that it stands for."""
    cells: Cells
    """What they hold: a rollout's score, or totals as 7/10, as 7 or as 70%."""
    columns: Mapping[str, Sequence[Column]]
    """For each field, one column, or one for each of `scores`."""
    spare: Sequence[Column]
    """Other columns that may describe a rollout's policy, setting or scene."""

    @property
    def name(self) -> str:
        totals = "totals" if self.kind is Kind.ROLLOUTS else f"totals, {self.kind}"
        return str(self.kind) if self.cells == "scores" else totals

    @property
    def headers(self) -> list[str]:
        return [column.name for each in self.columns.values() for column in each]


def with_fields(grid: Grid, options: ReadOptions) -> Grid:
    """Match the headers to fields, `eval.success` and `Success (1/0)` included."""
    headers = [column.name for column in grid.columns]
    if grid.above and any(headers.count(h) > 1 and is_one_of(h, FIELDS["score"]) for h in headers):
        columns, name = list(grid.columns), ""
        for at, header in enumerate(headers):  # each policy's name is above its first column
            name = clean_text([*grid.above[-1], *[""] * len(headers)][at]) or name
            if name and header and headers.count(header) > 1:
                columns[at] = replace(columns[at], header=f"{name} {header}")
        grid = replace(grid, columns=columns)
    measure = options.column.get("score", "")
    if measure and not grid.find(measure) and _beside(grid.columns, measure):
        options = replace(options, column={**options.column, "score": ""})  # as in oak_progress
    plain = [fields.plain_key(header) for header in headers]
    full = {key: header for key, header in zip(plain, headers, strict=True) if plain.count(key) < 2}
    names = {
        field: [full.get(header_key(name), name) for name in (field, *others)]
        for field, others in {**fields.SIDE_FIELDS, **FIELDS}.items()
    }
    sides = grid.with_fields(names, options)
    if "policy" not in options.column and _sides(sides, options):
        return sides
    return grid.with_fields({field: names[field] for field in FIELDS}, options)


def detect(grid: Grid, options: ReadOptions, files: int) -> tuple[Grid, Layout]:
    """`grid` is from `with_fields`, and is returned without the fields that did not fit.

    `files` is how many are read together, or 0 if this one was given its policy's name.
    """
    grid = _with_measures(_with_items(grid, options), options)
    found = ((kind, rule(grid, options)) for kind, rule in _RULES)
    kind, scores = next((each for each in found if each[1]), (Kind.ROLLOUTS, {}))
    if not scores:
        raise _unrecognised(grid)
    grid = _without_settings(grid, options)
    columns = {name: [grid[name]] for name in grid.fields if name in grid and name not in _SCORED}
    columns["score"] = list(scores.values())
    for field, nouns in _BESIDE.items() if kind in (Kind.POLICIES, Kind.SIDES) else ():
        for own in (_beside(grid.others(), noun) for noun in nouns):
            if own.keys() >= scores.keys():
                columns[field] = [own[name] for name in scores]
    if kind is Kind.SIDES and "task" not in options.column:
        # In an arena most instructions are used once, so there the categories are the tasks.
        tasks = filter(None, (grid.get("task"), grid.find("category")))
        shared = [c for c in tasks if c.name.lower() == "task" or 3 * len(c.values) <= len(grid)]
        columns["task"] = [column for column in shared if "" not in column.values][:1]
    cells = _cells(grid, kind, columns, options)
    for field in (*fields.ID_FIELDS, "cycle", "seconds", "steps") if cells != "scores" else ():
        columns.pop(field, None)  # in a row of totals, a time is a mean
    used = {column for each in columns.values() for column in each}
    spare = [column for column in grid.others() if column not in used]
    if kind is Kind.ROLLOUTS:
        _check_score(grid, scores[""], options)
        (check_rollouts if cells == "scores" else check_totals)(grid, scores[""], options)
        if files == 1 and "policy" not in grid and "policy" not in options.column:
            _check_one_policy(grid, spare, cells)
    elif kind is Kind.POLICIES and not options.policy:
        _check_policies(grid, scores, files)
    spare = [c for c in spare if is_one_of(c.name, fields.NAME_PARTS) or _is_condition(c)]
    return grid, Layout(kind, scores, cells, {name: c for name, c in columns.items() if c}, spare)


def _with_items(grid: Grid, options: ReadOptions) -> Grid:
    """`successful_items` of `total_items` are one rollout's progress, not so many rollouts."""
    counted = [column for column in grid.columns if has_word(column.name, _ITEMS)]
    totals = [column for column in counted if re.search("total|max", column.name, re.I)]
    done = [c for c in counted if re.search("succ|complet|done|placed|correct", c.name, re.I)]
    if len(totals) != 1 or len(done) != 1 or "out_of" in options.column:
        return grid
    if _has_clear_score(grid, options) and grid["score"] is not done[0]:
        return grid
    return grid.assign(score=done[0], out_of=totals[0], successes=None, rollouts=None)


def _with_measures(grid: Grid, options: ReadOptions) -> Grid:
    """`time` may be the time of day, `error` a distance, and `step` a checkpoint or a length."""

    def fits(field: str, column: Column) -> bool:
        if field == "error":
            return form_of(column) in ("words", "flags")
        if field == "failure":
            return form_of(column) == "words" and column.may_hold_names
        rows = np.bincount(column.codes)
        if field == "steps" and 5 <= rows.min() == rows.max():
            return False  # a setting
        numbers = [number(text.removesuffix("s")) for text in column.sample]
        return 10 * sum(n is None or n > 1e6 for n in numbers) < len(numbers)

    for field in {"seconds", "steps", "failure", "error"} - options.column.keys():
        if field in grid and (len(grid.fields[field]) > 1 or not fits(field, grid[field])):
            grid = grid.assign(**{field: None})
    if (step := grid.find("step")) and not any(map(grid.get, ("successes", "rate", "rollouts"))):
        rows = np.bincount(step.codes)
        is_counted = "episode" in grid and _is_key(grid, "policy", "task", "episode")
        is_uneven = rows.min() < 5 or (is_counted and rows.min() < rows.max())
        if is_uneven and header_key(step.name) not in map(header_key, options.column.values()):
            grid = grid.assign(steps=step)
            grid = grid.assign(policy=None) if step is grid.get("policy") else grid
    return grid


def _without_settings(grid: Grid, options: ReadOptions) -> Grid:
    """Five values, each run ten times or more, are rooms or the seeds of whole runs, not scenes."""
    size = {
        name: len(grid[name].values) if name in grid else 1
        for name in ("policy", "task", "round", "seed")
    }
    for field, count in (("round", size["round"] * size["task"]), ("seed", size["seed"])):
        repeats = len(grid) / size[field] / size["policy"] / size["task"]
        if count <= 5 and repeats >= 10 and field not in options.column:
            grid = grid.assign(**{field: None})
    return grid


# Each rule gives the columns of scores, if the sheet has its layout.


def _by_measure(grid: Grid, options: ReadOptions) -> Named:
    """Columns such as `oak_success`, or those that --policy names."""
    if "policy" in grid or "successes" in grid or _has_clear_score(grid, options):
        return {}
    wanted = {name_key(clean_text(name)) for name in options.policy}
    told, usual = options.column.get("score"), ("successes", "success_rate", "score")
    for each in [told] if told else [*usual, *FIELDS["score"]]:
        found = _beside(grid.others(), each)
        if chosen := {name: c for name, c in found.items() if name_key(name) in wanted}:
            return chosen
        found = {name: c for name, c in found.items() if not fields.NOT_A_POLICY.fullmatch(name)}
        if len(found) > 1 and not _are_stages(found):
            return found
    return _by_name([(c.name, c) for c in grid.others() if name_key(clean_text(c.name)) in wanted])


def _sides(grid: Grid, _: ReadOptions) -> Named:
    if "policy_a" not in grid or "policy_b" not in grid:
        return {}
    scored = {side: grid[field] for side in "AB" if (field := f"progress_{side.lower()}") in grid}
    if len(scored) == 2 and any(column.sample for column in scored.values()):
        return scored
    has_names = "preference" in grid and form_of(grid["policy_a"]) == "words"
    return dict.fromkeys("AB", grid["preference"]) if has_names else {}


def _trials(grid: Grid, options: ReadOptions) -> Named:
    """Trials 1, 2, 3 and so on, whatever totals stand beside them."""
    found = {c: match for c in grid.others() if (match := _TRIAL.fullmatch(c.name.casefold()))}
    if len(found) < 2 or "episode" in grid or any(map(options.column.get, _SCORED)):
        return {}
    numbers = [int(match[2][:9]) for match in found.values()]
    are_counted = len(found) > 2 and numbers[0] < 2 and (np.diff(numbers) == 1).all()
    if "policy" not in grid and not (are_counted and all(match[1] for match in found.values())):
        return {}  # 1, 2, 3 or run 1, run 2 may be the policies
    if any(field in grid for field in _SCORED):
        is_rollout = "score" in grid and form_of(grid["score"]) == "flags"
        if is_rollout or not are_counted or form_of(*found) != "flags":
            return {}
    return {column.name: column for column in found}


def _rollouts(grid: Grid, options: ReadOptions) -> Named:
    score, totals = grid.get("score"), grid.get("successes") or grid.get("rate")
    if totals and not options.column.get("score"):
        # A rollout's row may also carry a running rate, or the successes of its stages.
        is_told = any(map(options.column.get, _SCORED))
        if not score or is_told or form_of(score) == "counts" or _is_key(grid, "policy", "task"):
            return {"": totals}
    if score:  # beside a column for each policy, `result` may say which of them won
        names = {name_key(column.name) for column in grid.others() if "policy" not in grid}
        return {"": score} if names.isdisjoint(map(name_key, score.sample)) else {}
    if _are_stages(stages := _beside(grid.others(), "success")) and _are_nested(stages):
        return {"": list(stages.values())[-1]}
    coded = [c for c in grid.others() if codes_of(options).keys() & map(name_key, c.sample)]
    return {"": coded[0]} if len(coded) == 1 else {}


def _tasks(grid: Grid, options: ReadOptions) -> Named:
    """A paper's table, with a row for each policy."""
    forms = ("fractions", "counts", "numbers", "flags") if options.rollouts else ("fractions",)
    found = [
        c for c in grid.others() if c.sample and form_of(c) in forms and not is_summary(c.name)
    ]
    fits = "policy" in grid and "task" not in grid and len(found) > 1
    return {column.name: column for column in found} if fits else {}


def _policies(grid: Grid, options: ReadOptions) -> Named:
    def holds_scores(column: Column) -> bool:
        words = fields.words_of(re.sub(r"\(\w{1,3}\)$", "", column.name))
        if not words or fields.NOT_A_POLICY.fullmatch(" ".join(words)):
            return False
        if fields.ENDS_A_REMARK.fullmatch(words[-1]) or column.name.endswith("?"):
            return False
        if form_of(column) == "counts" and len(column.values) > 5 and counts_rows(column):
            return False
        # Counted by row, so that a typing error is refused and does not hide a policy.
        codes = codes_of(options)
        odd = column.having(lambda text: not (is_missing(text) or is_score(text)))
        is_coded = not codes.keys().isdisjoint(map(name_key, column.sample))
        return is_coded or (any(map(is_score, column.sample)) and odd.mean() < 0.5)

    if "policy" in grid or options.policy:
        return {}
    found = _by_name([(column.name, column) for column in grid.others() if holds_scores(column)])
    return found if len(found) > 1 and not _are_stages(found) else {}


_RULES: Sequence[tuple[Kind, Callable[[Grid, ReadOptions], Named]]] = (
    (Kind.SIDES, _sides),
    (Kind.POLICIES, _by_measure),
    (Kind.TRIALS, _trials),
    (Kind.ROLLOUTS, _rollouts),
    (Kind.TASKS, _tasks),
    (Kind.POLICIES, _policies),
)


def _cells(grid: Grid, kind: Kind, columns: dict[str, Any], options: ReadOptions) -> Cells:
    """Whether the cells are totals. `columns` keeps `rollouts` only if they are."""
    scores, sizes = columns["score"], columns.pop("rollouts", None)
    if kind in (Kind.SIDES, Kind.TRIALS) or options.column.get("rollouts") == "":
        return "scores"
    first, form = scores[0], "flags" if "out_of" in grid else form_of(*scores)
    is_wide, has_ids = kind is not Kind.ROLLOUTS, "episode" in grid or "round" in grid
    a_row_a_task = kind is Kind.TASKS or _is_key(grid, "policy", "suite", "task")
    is_rate = first is grid.get("rate") or (is_wide and "successrate" in header_key(first.name))
    is_named = is_rate or first is grid.get("successes")
    is_success = is_wide or is_one_of(first.name, SUCCESS + fields.OUTCOME)
    if form == "fractions":
        if is_named or (is_success and a_row_a_task):
            return "fractions"
        if is_success and not has_ids and not is_wide:
            grid.warnings.append(
                f"Each cell such as {first.sample[0]} was read as one rollout's progress. If it is"
                f" a total of rollouts, add {column_flag('successes', first.name)}"
            )
        return "scores"
    sizes = sizes or (columns.pop("count", None) if is_named else None)
    is_sure = is_named or "rollouts" in options.column
    is_sure |= is_success and (form == "counts" or (form == "numbers" and a_row_a_task))
    if sizes and not is_sure and (has_ids or sizes[0].sample == ["1"] or counts_rows(sizes[0])):
        sizes = None
    for field in ("rollouts", "count") if not is_sure and not is_wide else ():
        may_count = sizes if field == "rollouts" else has_ids and field in grid
        if may_count and field not in options.column:
            raise TableError(
                f"{quoted(grid[field].name)} may say how many rollouts a row stands for. If so, add"
                f" {column_flag(field, grid[field].name)}; if it is one, add --column {field}="
            )
    if sizes or options.rollouts or ("failures" in grid and is_sure):
        columns["rollouts"] = sizes or []
        in_percent = is_rate or options.progress_scale or "%" in first.name or form == "numbers"
        if in_percent and first is not grid.get("successes"):
            return "rates"
        if options.rollouts and not sizes and not is_named:
            check_counts(scores, options.rollouts)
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


def _check_score(grid: Grid, score: Column, options: ReadOptions) -> None:
    if options.success:
        return
    is_cost = has_word(score.name, fields.LOWER_IS_BETTER) and form_of(score) != "flags"
    if is_cost and not re.search("succ|score|progress", score.name, re.I):
        raise TableError(
            f"{quoted(score.name)} is no score, since lower is better. If it is a time, write"
            f" {column_flag('seconds', score.name)} in place of --column score."
        )
    if advice := _if_failures(score):
        raise TableError(f"A yes under {quoted(score.name)} would count as a success. {advice}")
    if "score" in options.column:
        return
    if is_one_of(score.name, ("code",)) and "0" in score.sample:
        advice = "Say which code is, with --success 0 or --success 1."
        score.refuse(0, f"may be an exit code, where 0 is success. {advice}")
    rivals = [
        column for column in grid.others() if is_one_of(column.name, SUCCESS + fields.PROGRESS)
    ]
    if rivals := rivals or [
        c for c in _beside(grid.others(), "success").values() if c is not score
    ]:
        flag = column_flag("score", rivals[0].name)
        grid.warnings.append(f"The scores are from {quoted(score.name)}. {flag} uses another.")


def _check_one_policy(grid: Grid, spare: Sequence[Column], cells: Cells) -> None:
    is_a_row_a_policy = cells != "scores" and "task" not in grid and len(grid) > 1
    if names := [column for column in spare if is_a_row_a_policy or _may_name_policies(column)]:
        advice = "If it is all one policy's, add --column policy="
        raise grid.missing(["policy"], {"policy": names[0]}, advice)


def _check_policies(grid: Grid, scores: Named, files: int) -> None:
    """Columns that are filled in differently, or that succeed only in turn, may be no policies."""
    in_words = {name: not re.search(r"\d", "".join(c.sample)) for name, c in scores.items()}
    alike = [name for name in scores if in_words[name] == next(iter(in_words.values()))]
    flags = [name for name in alike if form_of(scores[name]) == "flags"]
    if len(flags) > 1:  # beside these, a column of many values and no 0 or 1 is a measurement
        alike = [name for name in alike if not _is_measured(scores[name])]
    are_stages = files > 1 and len(grid) >= 10 and _are_nested(scores)
    if any(has_word(name, ACTION) for name in scores):
        are_stages |= any(map(_may_name_policies, grid.others()))
    if 1 < len(alike) < len(scores) or are_stages:
        chosen = " ".join(f"--policy {shlex.quote(name)}" for name in alike[:10])
        last = column_flag("score", list(scores.values())[-1].name)
        raise TableError(
            f"In {grid.name}, {listed(scores)} may not all be policies. Name those that are, such"
            f" as {chosen}. If they are stages of one rollout, add {last}"
        )


def _unrecognised(grid: Grid) -> TableError:
    """The refusal for a missing policy or score column, with the likeliest ones filled in."""
    if grid.find("loser"):
        return TableError(f"{grid.name} has winners and no scores. Use `arena rank` for it.")

    def likeness(column: Column) -> tuple[bool, ...]:
        in_range = all(is_score(text) and 0 <= (number(text) or 0) <= 1 for text in column.sample)
        named = re.search("succ|score|result|outcome|progress|status", column.name, re.I)
        return in_range and bool(column.sample), bool(named), 1 < len(column.sample) < 8

    guesses, advice = {}, ""
    if spare := grid.others():
        guesses["score"] = score = max(reversed(spare), key=likeness)
        if likeness(score)[2] and form_of(score) == "words":
            advice = code_advice(alike := [c for c in spare if {*c.sample} == {*score.sample}])
            if len(alike) > 1:
                alike[0].refuse(0, f"is not a score. {advice}")  # a column a policy, in codes
        advice = advice or _if_failures(score)
    if names := [c for c in spare if _may_name_policies(c) and c not in guesses.values()]:
        guesses["policy"] = names[0]
    return grid.missing(["policy", "score"], guesses, advice)


def _if_failures(score: Column) -> str:
    """The advice for a column in which yes means that the rollout failed."""
    says_fail = re.search("fail", score.name, re.I) and not re.search("succ|pass", score.name, re.I)
    if (
        not says_fail
        or form_of(score) != "flags"
        or re.search("succ|pass", str(score.sample), re.I)
    ):
        return ""
    no = next((text for text in score.sample if yes_or_no(text) is False), "0")
    return f"Since it marks failures, also add --success {no}."


def _beside(columns: Sequence[Column], measure: str) -> Named:
    return _by_name([(name, c) for c in columns if (name := fields.name_beside(c.name, measure))])


def _by_name(found: Sequence[tuple[str, Column]]) -> Named:
    names = [clean_text(name) for name, _ in found]
    keys = Counter(map(name_key, names))
    if twice := [name for name in names if keys[name_key(name)] > 1]:
        raise TableError(f"There is more than one column for {quoted(twice[0])}. Rename one.")
    names = [name.upper() for name in names] if sorted(names) == ["a", "b"] else names
    return {name: column for name, (_, column) in zip(names, found, strict=True)}


def _has_clear_score(grid: Grid, options: ReadOptions) -> bool:
    is_told = "score" in options.column
    return "score" in grid and (is_told or not is_one_of(grid["score"].name, fields.OUTCOME))


def _is_key(grid: Grid, *names: str) -> bool:
    """Whether no two rows agree in these fields."""
    columns = [grid[name] for name in names if name in grid]
    if math.prod(len(column.values) for column in columns) < len(grid):
        return False
    return not columns or not splits(group_numbers(*(column.codes for column in columns)))


def _is_measured(column: Column) -> bool:
    return len(column.sample) > 2 and {0, 1}.isdisjoint(map(number, column.sample))


def _are_stages(columns: Named) -> bool:
    return len(columns) > 1 and all(has_word(name, ACTION) for name in columns)


def _are_nested(columns: Named) -> bool:
    """Whether each column has a success only where the one before it has."""
    wins = [c.spread([bool(yes_or_no(v)) for v in c.values], int) for c in columns.values()]
    return form_of(*columns.values()) == "flags" and bool((np.diff(wins, axis=0) <= 0).all())


def _is_condition(column: Column) -> bool:
    """Whether a column has a few values that recur, and is set before a rollout and not by it."""
    if has_word(column.name, fields.ABOUT_THE_RESULT) or not column.sample:
        return False
    rows, form = np.bincount(column.codes), form_of(column)
    if form == "flags" and has_word(column.name, ACTION):
        return False
    recurs = len(rows) == 1 or len(rows) <= min(len(column.rows) / 2, 100)
    return recurs and (form == "words" or 5 * rows.min() >= rows.max()) and column.may_hold_names


def _may_name_policies(column: Column) -> bool:
    is_thing = re.search("operator|evaluator|object|date|day|time", column.name, re.I)
    are_names = len(column.values) > 1 and "" not in column.values and form_of(column) == "words"
    return are_names and not is_thing and _is_condition(column)
