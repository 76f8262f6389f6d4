"""Errors as short, plain messages that name the key at fault."""

import difflib
import re
from collections.abc import Collection

from pydantic import ValidationError

# By pydantic's message, since the API's framework passes on nothing else. The first match wins.
_PLAIN = {
    r"Value error, (.*)": r"\1",
    r"Field required": "is required",
    r"String should have at least 1 character": "must not be empty",
    r"String should match pattern .*": "holds a space or another character that is not allowed",
    r"Extra inputs are not permitted": "is not a known key",
    r"Input should be a valid integer.*": "must be a whole number",
    r"Input should be a valid number.*": "must be a number",
    r"Input should be a valid boolean.*": "must be true or false",
    r"Input should be a valid string.*": "must be text",
    r"Input should be a valid (?:list|tuple|set|array).*": "must be a list",
    r"Input should be (?:a valid dictionary|an object).*": "must be a map of keys and values",
    r"\w+ should (.*?)(?: after validation.*)?": r"must \1",
}


def look_alike(key: str, known: Collection[str]) -> str | None:
    """The known key that `key` is probably a misspelling of."""
    return next(iter(difflib.get_close_matches(key.lower(), known, 1, 0.8)), None)


def unknown_key(key: str, known: Collection[str]) -> str:
    """The message for a key that is not one of `known`."""
    alike = look_alike(key, known)
    advice = f"did you mean {alike}?" if alike else f"the keys are {', '.join(known)}"
    return f"unknown key {key[:80]!r}; {advice}"


def plain(message: str) -> str:
    """One of pydantic's messages, reworded to follow the name of its key."""
    for pattern, words in _PLAIN.items():
        if known := re.fullmatch(pattern, message, re.DOTALL):
            return known.expand(words)
    return message


def first_problem(error: ValidationError) -> str:
    """`key.subkey: what is wrong`. It never quotes a value."""
    problem = error.errors()[0]
    place = ".".join(str(part)[:80] for part in problem["loc"] if part != "[key]")
    return f"{place}: {plain(problem['msg'])}" if place else plain(problem["msg"])
