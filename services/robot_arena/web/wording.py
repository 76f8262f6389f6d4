"""Numbers, times and the API's codes, as the pages say them."""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from markupsafe import Markup

from robot_arena.wire.api.boards import Standing
from robot_arena.wire.api.experiments import Experiment
from robot_arena.wire.api.measures import Measures

_BREAK = re.compile(r"(?<=[_/])|(?<=[^\d\s,.])(?=\d{4})")

NONE = "\N{EN DASH}"

METHODS = {
    "joint": ("Joint", "Preference and progress, limiting any one lab's pull."),
    "task": ("Task-aware", "The RoboArena paper's model, which allows for easy and hard tasks."),
    "davidson": ("Davidson", "Bradley-Terry with ties, from preferences alone."),
    "bt": ("Bradley-Terry", "From preferences alone, a tie counting half."),
    "elo": ("Elo", "One pass over the preferences in time order."),
    "progress": ("Mean progress", "How far each policy got, from 0 to 100, whatever the task."),
}

STANDINGS = {
    "better": ("▲ better", "good"),
    "worse": ("▼ worse", "bad"),
    "equal": ("equal", ""),
    "unclear": ("unclear", "quiet"),
}

CHANGES = {
    "rerun": "Run again",
    "correction": "Score corrected",
    "void": "Voided",
    "restore": "Restored",
    "hold": "Held",
    "replayed": "Played at another station",
    "crash": "Crashed",
    "settings": "Station changed",
    "recovered": "Recovered from the station",
}
# Each goal's question. `margin` is in points.
GOALS = {
    "best": "Which policy is the best?",
    "good_enough": "Which policy is within {margin:g} points of the best?",
    "beats_baseline": "Is any policy better than {baseline}?",
    "no_worse": "Is every other policy at most {margin:g} points below {baseline}?",
    "at_least": "Does every policy reach {threshold:g}%?",
    "fastest": "Which policy is the fastest, of those within {margin:g} points of the best?",
    "estimate": "What is each policy's rate?",
}
ENDINGS = {
    "success": "Success",
    "limit": "At the limit",
    "stopped": "Stopped",
    "finished": "By itself",
    "crashed": "Crashed",
}
UNCOUNTED = {
    "invalid": "The evaluator marked it invalid.",
    "restarted": "The evaluator started it again.",
    "abandoned": "The evaluator left it unfinished.",
    "expired": "It timed out before a verdict.",
    "policy-failed": "A policy's server failed before the trial could be judged.",
    "incomplete": "An episode or the verdict is missing.",
    "held": "It is waiting for an operator's review.",
    "rejected": "An operator reviewed and rejected it.",
    "voided": "It was voided.",
    "scored": "It is a round of an experiment, and counts only there.",
    "trial": "It was a new policy's supervised trial, which is never ranked.",
}

# After a form, the URL names one of these, so that a link cannot put its own words on a page.
DONE = {
    "submitted": "Submitted. The format check starts now, and this page follows it.",
    "changed": "Saved.",
    "approve": "Approved. It is in the pool whenever its server passes the checks.",
    "still-hidden": "Done, but it stays out of the pool while it is hidden.",
    "weights-unconfirmed": "Done, but it stays out of the pool until its owner says, on its page, "
    "whether its new address serves the same weights.",
    "weights-changed": "Done, but its weights have changed. It stays out of the pool until they "
    "are put back or released as a version.",
    "pause": "Paused. No new session will draw it.",
    "resume": "Resumed.",
    "retire": "Retired. Its results stay on the board.",
    "recheck": "The check will run again, and this page follows it.",
    "released": "Released. The new version starts with no score.",
    "renamed": "Renamed. The boards and reports follow in a moment.",
    "hide": "Hidden. Its results stay in the fit.",
    "unhide": "It is shown again.",
    "correction-applied": "Corrected. The boards and reports follow in a moment.",
    "correction-held": "Sent. The policies have been named, so it waits for an operator.",
    "correction-rejected": "Rejected. The session stays as it was.",
    "revoked": "Revoked. It stopped working at once.",
    "account-revoked": "Revoked. Its access code and token both stopped working at once.",
    "void": "Voided. The boards, reports and credits follow in a moment.",
    "void-unmoved": "Voided. None of its sessions counted, so the boards and credits stay.",
    "restore": "Restored. The boards, reports and credits follow in a moment.",
    "restore-unmoved": "Restored. No session began to count, so the boards and credits stay.",
    "accept": "Accepted. The boards, reports and credits follow in a moment.",
    "accept-unmoved": "Accepted, but it does not count while a void covers it.",
    "reject": "Rejected. The public sees your reason on the transparency page.",
    "taken-down": "Taken down. Nobody can fetch it any more, and the result is unchanged.",
    "put-back": "Put back.",
    "retried": "Handed back to its worker. It returns to this list if it keeps failing.",
}

ENTRIES = {
    "opening": "Opening grant",
    "weekly": "Weekly grant",
    "expiry": "Unused grant expired",
    "reward": "Earned for a session",
    "charge": "Paid for a session of your policy",
    "reward-reversal": "Taken back: the session no longer counts",
    "charge-reversal": "Refunded: the session no longer counts",
    "expiry-reversal": "Expiry undone",
}


def number(value: float | None, places: int = 0) -> str:
    return NONE if value is None else f"{value:z,.{places}f}".replace("-", "\N{MINUS SIGN}")


def signed(value: float | None, places: int = 0) -> str:
    return ("+" if value and round(value, places) > 0 else "") + number(value, places)


def score(value: float | None, method: str) -> str:
    return number(value, 1 if method == "progress" else 0).replace(",", "")


def margin(line: Standing, method: str) -> str:
    """A score's 95% interval: ±20, or +12 -30 if it is lopsided."""
    up, down = score(line.high - line.score, method), score(line.score - line.low, method)
    return f"±{up}" if up == down else f"+{up} \N{MINUS SIGN}{down}"


def percent(share: float | None) -> str:
    return NONE if share is None else "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def chance(share: float) -> str:
    """A percentage that never rounds to 0% or 100%, since an estimate is never certain."""
    return ">99%" if share > 0.99 else "<1%" if share < 0.01 else percent(share)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def span(low: int | None, high: int | None) -> str:
    return number(low) if low == high else f"{low}\N{EN DASH}{high}"


def day(moment: datetime | None) -> str:
    return f"{moment.astimezone(UTC):%d %b %Y}".lstrip("0") if moment else NONE


def time(moment: datetime | None) -> str:
    return f"{day(moment)}, {moment.astimezone(UTC):%H:%M} UTC" if moment else NONE


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NONE
    return f"{number(1000 * seconds)} ms" if 0 < seconds < 1 else f"{number(seconds, 1)} s"


def short(value: int) -> str:
    """A tick's label: 40000 is 40k."""
    return (
        f"{value / 1e6:g}M"
        if value >= 10**6
        else f"{value / 1e3:g}k"
        if value >= 1000
        else str(value)
    )


def setting(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def question(experiment: Experiment) -> str:
    goal = "good_enough" if experiment.goal == "best" and experiment.margin else experiment.goal
    margin, threshold = 100 * experiment.margin, 100 * (experiment.threshold or 0)
    return GOALS[goal].format(baseline=experiment.baseline, margin=margin, threshold=threshold)


def measures(episode: Measures) -> dict[str, tuple[str, str]]:
    """The label and text of each measure that has a value. A new one shows under its own name."""
    known: dict[str, tuple[str, Callable[[Any], str]]] = {
        "seconds": ("Time", duration),
        "steps": ("Steps", number),
        "ended": ("Ended", ENDINGS.__getitem__),
        "rate": ("Ran at", lambda rate: f"{number(rate, 1)} Hz"),
        "inference_median": ("Inference", duration),
        "inference_max": ("Slowest inference", duration),
        "waited": ("Arm waited", duration),
        "limited": ("Steps limited", percent),
        "failure": ("Why it failed", str),
    }
    shown = {}
    for name, value in episode.measured().items():
        label, as_text = known.get(name, (words(name), setting))
        shown[name] = label, as_text(value)
    return shown


def sentence(message: object) -> str:
    """The message, with a capital letter and a full stop."""
    text = str(message)
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!")) else ".")


def words(code: str) -> str:
    """A code such as `no-rollout` as words: "No rollout"."""
    return code.replace("-", " ").replace("_", " ").capitalize()


def breakable(text: str) -> Markup:
    """The text as escaped HTML, in which a long name wraps between its parts, not in a number."""
    return Markup("<wbr>").join(_BREAK.split(text))


def prose(text: str) -> Markup:
    """A sentence as escaped HTML. A name in it wraps only if it is longer than a whole line."""
    name = Markup('<span class="whole">{}</span>')
    words = text.split(" ")
    return Markup(" ").join(name.format(breakable(w)) if _BREAK.search(w) else w for w in words)


_FILTERS: list[Callable[..., Any]] = [
    number, signed, score, percent, chance, counted, day, time, sentence, words, breakable,
    prose, duration, short, setting,
]  # fmt: skip
FILTERS = {each.__name__: each for each in _FILTERS}
