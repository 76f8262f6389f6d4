"""Keeps users' text from becoming a formula when a CSV is opened in a spreadsheet."""

import re

# Text that already starts with apostrophes gets one more, so that reading can take exactly one off.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def as_text_cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
