"""The one reader of YAML and JSON files: stations, experiments, platforms, data sets."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, ClassVar

import yaml

from robot_arena.wire.problems import unknown_key

MAX_BYTES = 2**20
MAX_DEPTH = 20
# With every alias written out.
MAX_VALUES = 10**6

# As in "block #2". A comment that is meant as one has a space and then a word.
_TEXT_AFTER_HASH = re.compile(r" +#(\S| *\d)")


class _Loader(yaml.CSafeLoader):
    def construct_whole_number(self, node: yaml.ScalarNode) -> int | str:
        """A serial number such as 01234567 is not octal."""
        number = self.construct_yaml_int(node)
        return number if str(number) == node.value else str(node.value)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise ValueError(f"line {key.start_mark.line + 1}: {key.value} is given twice")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_whole_number)


class _TextLoader(_Loader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in _Loader.yaml_implicit_resolvers.items()
    }


def read_mapping(
    path: Path, *, as_text: bool = False, sentences: Collection[str] = ()
) -> dict[Any, Any]:
    """The file's keys and values. A ValueError says what is wrong with it.

    With `as_text`, values stay as they were typed, so that `1.10` and `no` can be names.
    Under the keys in `sentences`, text that YAML would shorten or join is refused.
    """
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"over the limit of {MAX_BYTES >> 20} MiB")
    # Pasted text brings no-break spaces, and JSON tabs. PyYAML takes neither for a space.
    spaced = content.replace("\N{NO-BREAK SPACE}".encode(), b" ").replace(b"\t", b" ")
    try:
        _check_size(spaced)
        document = yaml.load(spaced, _TextLoader if as_text else _Loader)
    except yaml.MarkedYAMLError as error:
        # Its own text would quote the line, which may hold the access code.
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        advice = "; indent with spaces, not tabs" if b"\t" in content else ""
        raise ValueError(f"{line}not valid YAML: {error.problem}{advice}") from None
    except yaml.YAMLError:
        raise ValueError("not YAML text; save it as UTF-8") from None
    if not isinstance(document, dict):
        raise ValueError("it must hold lines of `key: value`")
    if sentences and (root := yaml.compose(spaced, _TextLoader)):
        lines = spaced.decode(yaml.reader.Reader(spaced).encoding or "utf-8").splitlines()
        for key, node in root.value:
            if str(key.value).strip().lower() in sentences:
                _check_sentences(node, lines, may_wrap=False)
    return document


def known_keys(given: Mapping[Any, Any], known: Collection[str]) -> dict[str, Any]:
    """`given` with its keys in their usual spelling. One that was left empty is left out."""
    keys: dict[str, Any] = {}
    for spelling, value in given.items():
        key = re.sub("[- ]", "_", str(spelling).strip().lower())
        if key not in known:
            raise ValueError(unknown_key(str(spelling), known))
        if key in keys:
            raise ValueError(f"{key} is given twice")
        if value not in (None, ""):
            keys[key] = value
    return keys


def _check_size(content: bytes) -> None:
    """Before loading, which recurses in C, and in which aliases can multiply."""
    values, sizes = 0, dict[str | None, int]()
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            # Until it ends, an alias of it would hold itself.
            sizes[event.anchor] = MAX_VALUES
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            sizes[anchor] = values - before
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_collections) > MAX_DEPTH:
            raise ValueError(f"nested too deeply: the limit is {MAX_DEPTH} levels")
        if values > MAX_VALUES:
            raise ValueError(f"its aliases make over {MAX_VALUES:,} values")
        if getattr(event, "tag", None):
            raise ValueError("not valid YAML: tags such as !!python/object are not read")


def _check_sentences(node: yaml.Node, lines: list[str], *, may_wrap: bool) -> None:
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _check_sentences(item, lines, may_wrap=False)
    elif isinstance(node, yaml.MappingNode):
        for _, value in node.value:
            _check_sentences(value, lines, may_wrap=True)
    elif isinstance(node, yaml.ScalarNode) and node.value and not node.style:
        first, last = node.start_mark.line, node.end_mark.line
        if first != last and not may_wrap:
            raise ValueError(
                f"lines {first + 1} to {last + 1} would be read as one; start each with a dash, "
                "or put them in quotes if they are one"
            )
        if _TEXT_AFTER_HASH.match(lines[last], node.end_mark.column):
            raise ValueError(
                f"line {last + 1}: YAML would drop the # and what follows it; put the text in "
                "quotes, or the comment on its own line"
            )
