"""The fields of a sheet, and the words that labs use in its headers."""

import re
from collections.abc import Sequence

from robot_arena.sheets.headers import Fields, header_key


def _names(nouns: str, ends: str = "") -> tuple[str, ...]:
    return tuple(noun + end for noun in nouns.split() for end in ("", *ends.split()))


def _sides(field: str, patterns: str, alone: bool = False) -> Fields:
    """`field_a` and `field_b`. In `patterns`, # stands for the side, which may also be `alone`."""
    return {
        f"{field}_{marks[0]}": [p.replace("#", mark) for mark in marks for p in patterns.split()]
        + (marks[1::-1] if alone else [])
        for marks in (["a", "left", "1", "first"], ["b", "right", "2", "second"])
    }


def _pattern(words: str) -> re.Pattern[str]:
    return re.compile("|".join(words.split()), re.IGNORECASE)


_PROGRESS = "progress_# policy_#_progress #_progress policy_#_partial_success"
COMPARISON_FIELDS: Fields = {
    **_sides(
        "policy", "policy_# model_# checkpoint_# ckpt_# method_# agent_# policy_#_name model_#_name"
        " #_policy #_model", alone=True,
    ),
    "preference": _names(
        "winner preferred preferred_policy winning_policy winner_policy verdict better vote choice"
        " pref result outcome"
    ),
    "loser": _names("losing_policy loser_policy worse"),
    **_sides("wins", "wins_# #_wins #_won winner_model_# policy_#_wins model_#_wins"),
    "ties": _names("tie draws draw tied is_tie is_draw winner_tie"),
    "count": _names("counts frequency occurrences n_comparisons num_comparisons"),
    **_sides("progress", _PROGRESS),
    "winner_progress": ["progress_winner"],
    "loser_progress": ["progress_loser"],
    "organization": _names("organisation org institution university lab"),
    "evaluator": _names("judge evaluator_name"),
    "completed_at": _names("timestamp tstamp completion_time datetime date"),
    "instruction": _names("language_instruction task task_name task_description prompt"),
    "feedback": ["longform_feedback"],
    "scene": _names("scene_id episode episode_id episode_index round trial seed"),
    "valid": _names("is_valid valid_session valid_trial validity include keep counted"),
    "invalid": _names("is_invalid exclude excluded discard discarded void voided"),
    **dict.fromkeys(("category", "session_id", "platform", "status"), ()),
}  # fmt: skip
MAYBE_COUNTS = _names(
    "n num weight times repeats trials n_trials total votes wins games matches comparisons"
)

_IDS = "_id _idx _ix _index _no _nr _num _number"
SUCCESS = _names(
    "success is_success succeeded successful task_success episode_success success_at_end"
    " success_once succ solved passed pass"
)
PROGRESS = _names("progress task_progress partial_success progress_score completion")
OUTCOME = _names("outcome result pass_fail success_fail outcome_code result_code code")
_COUNTS = _names("rollouts trials episodes attempts runs")
_POLICY = (
    *_names("policy model method agent algorithm algo controller", "_name _id _path"),
    *_names("checkpoint ckpt", "_name _id _path _step"),
    *_names("variant train_step training_step training_steps global_step step"),
)
NAME_PARTS = (*_POLICY, *_names("version policy_version model_version revision"))
"""The columns that add to a policy's name, if they split its rollouts of one task."""
VIDEO = _names("video clip recording", "_id _name _file _path _url _link")
ITEMS = _pattern("items objects subtasks stages parts blocks points")

ROLLOUT_FIELDS: Fields = {
    "policy": _POLICY,
    "score": (*SUCCESS, *PROGRESS, *OUTCOME),
    "out_of": ["max_score"],
    "task": (
        *_names("task_name task_id instruction language_instruction task_description prompt"),
        *_names("task skill", _IDS), *_names("env env_name env_id environment category"),
    ),
    "task_number": _names("task_id task_idx task_index"),
    "suite": _names("task_suite task_group suite_name benchmark"),
    "round": _names(
        "round scene init_state initial_state initial_condition init ic start_state layout"
        " scenario pair instance config_id variation_id reset_id case session_id", _IDS
    ),
    "episode": _names("episode trial rollout ep attempt", _IDS),
    "seed": _names("env_seed eval_seed episode_seed scene_seed random_seed repeat rep"),
    "rater": _names("rater annotator labeler labeller grader reviewer judge", "_id _name"),
    "successes": _names("n_success n_successes num_success num_successes success_count"),
    "failures": _names("n_fail n_failures num_failures fails failure_count"),
    "rate": _names("success_rate pc_success sr mean_success avg_success"),
    "rollouts": (*(at + n for n in _COUNTS for at in ("", "n_", "num_", "total_")), "n", "total"),
    "count": ["counts"],
    "seconds": _names(
        "seconds duration time_to_success time_to_finish completion_time episode_time time_taken"
        " elapsed elapsed_time time", "_s _sec _secs _seconds"
    ),
    "steps": _names("n_steps num_steps episode_steps episode_length ep_len steps_taken length"),
    "failure": _names("failure fail", "_reason _mode _type _tag _cause _category"),
    "error": _names("error exception crash crashed traceback", "_message _msg _type"),
    **{name: COMPARISON_FIELDS[name] for name in ("valid", "invalid")},
    "cycle": (),
}  # fmt: skip
ID_FIELDS = ("round", "episode", "seed")
_SCORES = (f"{m}_# #_{m} policy_#_{m}" for m in ("score", "success", "result", "outcome"))
SIDE_FIELDS: Fields = {
    **{n: COMPARISON_FIELDS[n] for n in ("policy_a", "policy_b", "preference", "status")},
    **_sides("progress", " ".join([_PROGRESS, *_SCORES])),
    **ROLLOUT_FIELDS,
}
"""Of comparisons that are read as rollouts."""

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
    r"id index idx no nr row unnamed date day timestamp difference gap gain improvement change"
    r" total mean average avg sum winner operator evaluator status session run both either neither"
    r" tie reset good distractors? steps? return pos position (?:is|has|was|n|num)\s.*"
    r" (?:obj|object|init|start|goal|target|pos)\s?[xyz] unnamed\s\d+"
    r" (?:.*\s)?(?:ok|valid|done|flag|notes?|comments?|delta|diff|collisions?|collided|timeout"
    r"|interventions?|fail(?:ed|ures?)?|time|duration|secs?|seconds|length|reward|dist|distance"
    r"|latency|angle)"
)
"""Whole headers, beside the columns of policies."""
OF_THE_SCENE = _pattern(
    r"\w+\s(?:on|off|open|closed|present|visible|occluded|lit|changed|moved|swapped|used|enabled)"
    r" (?:\w+\s)?(?:lights?|lighting|clutter(?:ed)?|occlu\w+|distractors?|background|tablecloth)"
    r" daylight dark night wet indoors? outdoors? (?:un)?seen novel ood perturbed calibrated"
)
"""Whole headers that may say how a scene was set, and not name a policy."""
ENDINGS = _names("status ended end_reason termination termination_reason outcome")
NEITHER = _pattern(r"partial\w* timeouts? crash\w* errors? abort\w* other")
"""Beside counts of successes and failures, a count of rollouts that may be in neither."""
REPEAT = _pattern(
    r"all merged (?:part|shard|rank|worker|seed|run|rep|repeat|repetition|attempt|retry|rater"
    r"|annotator|labell?er|grader|judge|reviewer)[\dof]*"
)
"""The name of a column, file or folder that tells runs or ratings of the same thing apart."""
CRASH = _pattern(
    r"(?:(?:server|policy|env|sim|runtime|connection|system|software)[\W_]*)?"
    r"(?:crash(?:ed)?|error(?:ed)?|exception|disconnect(?:ed)?)(?::.*)? oom [a-z]+error\b.*"
)
_SUMMARY = "grand|sub|total|sum|mean|average|avg|overall|all|std|dev|success|rate|sr|score|tasks?"
SURELY_SUMMARY = _pattern("total mean average avg overall std rate ^sr successes")


def is_summary(label: str) -> bool:
    """Whether a label such as `Total` or `Avg. success (%)` may stand for other rows or columns."""
    named = SURELY_SUMMARY.search(label) or header_key(label) in ("sum", "all", "alltasks")
    return bool(named and re.fullmatch(rf"(?i)(?:(?:{_SUMMARY}|of|e?s)[\W_]*){{1,6}}", label))


def words_of(header: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).casefold())


def has_word(header: str, pattern: str | re.Pattern[str]) -> bool:
    return any(re.fullmatch(pattern, word) for word in words_of(header))


def plain_key(header: str) -> str:
    """The `header_key` of `success`, from `eval.success` or `Success (1/0)`."""
    around = r"(?i)^(?:eval|metrics)[ _./]|^.*[a-z][./](?=[a-z_]+$)|[(\[]\w+ ?[/-] ?\w+[)\]]$"
    return header_key(re.sub(around, "", header))


def is_one_of(header: str, names: Sequence[str]) -> bool:
    return plain_key(header) in map(header_key, names)


def name_beside(header: str, measure: str) -> str | None:
    """`oak` from `oak_success`, `Success (oak)` or `successOak`, given the measure `success`."""
    word = "[\\W_]*".join(map(re.escape, measure.split("_")))
    gap = r"(?:[\W_]+|(?<=[a-z0-9])(?=[A-Z]))"
    text = re.sub(r"\s*(\(%\)|%|\(0/1\)|\(y/n\)|\(s\)|\?)$", "", header, flags=re.IGNORECASE)
    if found := re.fullmatch(rf"(.+?){gap}(?i:(?:is_)?{word})", text):
        return found[1] + ")" * (found[1].count("(") > found[1].count(")"))
    found = re.fullmatch(rf"(?i:(?:is_)?{word}){gap}(.+?)[)\]]?", text)
    return found[1] if found else None
