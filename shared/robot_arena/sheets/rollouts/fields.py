"""The fields of a sheet of rollouts, and the words that labs use in its headers."""

import re
from collections.abc import Sequence

from robot_arena.sheets import layouts
from robot_arena.sheets.headers import Fields, header_key


def _names(nouns: str, ends: str = "") -> tuple[str, ...]:
    return tuple(noun + end for noun in nouns.split() for end in ("", *ends.split()))


def _pattern(words: str) -> re.Pattern[str]:
    return re.compile("|".join(words.split()), re.IGNORECASE)


_IDS = "_id _idx _ix _index _no _nr _num _number"
SUCCESS = _names(
    "success is_success succeeded successful task_success episode_success success_at_end"
    " success_once succ solved passed pass"
)
PROGRESS = _names("progress task_progress partial_success progress_score completion")
OUTCOME = _names("outcome result pass_fail success_fail outcome_code result_code code")
_COUNTS = _names("rollouts trials episodes attempts runs")
POLICY_NAMES = (
    *_names("policy model method agent algorithm algo controller", "_name _id _path"),
    *_names("checkpoint ckpt", "_name _id _path _step"),
    *_names("variant train_step training_step training_steps global_step step"),
)
"""A policy's name may take several columns. The more general come first."""
NAME_PARTS = (*POLICY_NAMES, *_names("version policy_version model_version revision"))
"""The columns that add to a policy's name, if they split its rollouts of one task."""

FIELDS: Fields = {
    "policy": POLICY_NAMES,
    "score": (*SUCCESS, *PROGRESS, *OUTCOME),
    "out_of": ("max_score",),
    "task": (
        *_names("task_name task_id instruction language_instruction task_description prompt"),
        *_names("task skill", _IDS), *_names("env env_name env_id environment category"),
    ),
    "task_number": ("task_id", "task_idx", "task_index"),
    "suite": _names("task_suite task_group suite_name benchmark"),
    "round": _names(
        "round scene init_state initial_state initial_condition init ic start_state layout"
        " scenario pair instance config_id variation_id reset_id case session_id", _IDS
    ),
    "episode": _names("episode trial rollout ep attempt", _IDS),
    "seed": _names("env_seed eval_seed episode_seed scene_seed random_seed repeat rep"),
    "successes": _names("n_success n_successes num_success num_successes success_count"),
    "failures": _names("n_fail n_failures num_failures fails failure_count"),
    "rate": _names("success_rate pc_success sr mean_success avg_success"),
    "rollouts": (*(at + n for n in _COUNTS for at in ("", "n_", "num_", "total_")), "n", "total"),
    "count": ("counts",),
    "seconds": _names(
        "seconds duration time_to_success time_to_finish completion_time episode_time time_taken"
        " elapsed elapsed_time time", "_s _sec _secs _seconds"
    ),
    "steps": _names("n_steps num_steps episode_steps episode_length ep_len steps_taken length"),
    "failure": _names("failure fail", "_reason _mode _type _tag _cause _category"),
    "error": _names("error exception crash crashed traceback", "_message _msg _type"),
    "valid": layouts.FIELDS["valid"],
    "invalid": layouts.FIELDS["invalid"],
    "cycle": (),
    "cycle_rounds": (),
}  # fmt: skip
ID_FIELDS = ("round", "episode", "seed")
SIDE_FIELDS: Fields = {
    **{name: layouts.FIELDS[name] for name in ("policy_a", "policy_b", "preference", "count")},
    "status": (),
    **{
        f"progress_{side}": (
            *layouts.FIELDS[f"progress_{side}"],
            *(
                header
                for measure in ("score", "success", "result", "outcome")
                for mark in marks
                for header in (f"{measure}_{mark}", f"{mark}_{measure}", f"policy_{mark}_{measure}")
            ),
        )
        for side, marks in (("a", ("a", "left", "1")), ("b", ("b", "right", "2")))
    },
}

ACTION = _pattern(
    r"(?:approach|reach|grasp|grab|pick|lift|transport|insert|open|push|pull|pour|stack|fold|sort"
    r"|contact|touch|transfer|work)(?:ed|ing)? (?:plac|clos|mov|wip|releas|complet)(?:e|ed|ing)"
    r" put stage\d* subtask\d* phase\d* task\d*"
)
"""A word for a task or one of its stages."""
LOWER_IS_BETTER = _pattern(
    "time duration elapsed s secs? seconds steps length latency ms dist distance error loss mse"
)
ABOUT_THE_RESULT = _pattern(
    r"success\w* scores? progress outcome result status ok done reward return mean"
    r" std rate notes? comments? remarks? reason fail\w* termina\w+ truncated ended timeout"
    r" collisions? collided interventions? retries drop\w* err time duration latency"
)
NOT_A_POLICY = _pattern(
    r"id index idx no nr row unnamed date day timestamp notes? comments? diff difference delta gap"
    r" gain improvement change total mean average avg sum winner operator evaluator status session"
    r" run both either neither tie reset good distractors? time duration secs? seconds steps?"
    r" length reward return dist distance latency pos position angle (?:is|has|was|n|num)\s.*"
    r" (?:obj|object|init|start|goal|target|pos)\s?[xyz] unnamed\s\d+"
)
"""Whole headers, beside the columns of policies."""
ENDS_A_REMARK = _pattern(
    r"ok valid done flag notes? comments? delta diff collisions? collided interventions? timeout"
    r" fail(?:ed|ures?)? time duration secs? seconds length reward dist distance latency angle"
)
REPEAT = _pattern(
    r"all merged (?:part|shard|rank|worker|seed|run|rep|repeat|repetition|attempt|retry|rater"
    r"|annotator|labell?er|grader|judge|reviewer)[\dof]*"
)
"""The name of a column, file or folder that tells runs or ratings of the same thing apart."""
FRAME = _names("frame timestep step t", "_idx _index")
NEITHER = _pattern(r"partial\w* timeouts? crash\w* errors? abort\w* other")
"""Beside counts of successes and failures, a count of rollouts that may be in neither."""
CRASH = re.compile(
    r"(?:(?:server|policy|env|sim|runtime|connection|system|software)[\W_]*)?"
    r"(?:crash(?:ed)?|error(?:ed)?|exception|disconnect(?:ed)?)(?::.*)?|oom|[a-z]+error\b.*",
    re.IGNORECASE,
)


def words_of(header: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).casefold())


def has_word(header: str, pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.fullmatch, words_of(header)))


def plain_key(header: str) -> str:
    """The `header_key` of `success`, from `eval.success` or `Success (1/0)`."""
    return header_key(
        re.sub(
            r"(?i)^(?:eval|metrics)[ _]|^.*[a-z][./](?=[a-z_]+$)|[(\[]\w+ ?[/-] ?\w+[)\]]$",
            "",
            header,
        )
    )


def is_one_of(header: str, names: Sequence[str]) -> bool:
    return plain_key(header) in map(header_key, names)


def name_beside(header: str, measure: str) -> str | None:
    """`oak` from `oak_success`, `Success (oak)` or `successOak`, given the measure `success`."""
    word = "[\\W_]*".join(map(re.escape, measure.split("_")))
    gap = r"(?:[\W_]+|(?<=[a-z0-9])(?=[A-Z]))"
    text = re.sub(r"\s*(\(%\)|%|\(0/1\)|\(y/n\)|\(s\)|\?)$", "", header, flags=re.IGNORECASE)
    if found := re.fullmatch(rf"(.+?){gap}(?i:(?:is_)?{word})", text):
        return found[1] + ")" * (found[1].count("(") > found[1].count(")"))
    if found := re.fullmatch(rf"(?i:(?:is_)?{word}){gap}(.+?)[)\]]?", text):
        return found[1]
    return None
