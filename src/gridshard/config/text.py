"""Parsing YAML into plain dicts, lists and text.

Every scalar stays text until a model says what it is. YAML's own guesses would make the year 0010 the number
8, the variable `no` false, and `1e-5` a string.
"""

import codecs
import re
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from gridshard import limits
from gridshard.errors import GridshardError

KeyPath = tuple[str | int, ...]
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # libyaml is ten times as fast
_NULLS = {"", "~", "null", "Null", "NULL"}


@dataclass
class Document:
    value: object = None
    lines: dict[KeyPath, int] = field(default_factory=dict)


def read_document(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            raw = file.read(limits.CONFIG_BYTES + 1)
    except OSError as error:
        raise GridshardError(f"cannot read it ({error.strerror}). Check the path.") from None
    if len(raw) > limits.CONFIG_BYTES:
        raise GridshardError(
            f"it is larger than a config may be ({limits.CONFIG_BYTES:,} bytes). "
            "Name input files with a glob; for a data file, start with `gridshard init`."
        )
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return parse_document(raw.decode("utf-16" if wide else "utf-8-sig"))
    except UnicodeDecodeError:
        raise GridshardError(
            "it is not UTF-8 text. Save a config as UTF-8; for a data file, start with `gridshard init`."
        ) from None


def parse_document(text: str) -> Document:
    document = Document()
    try:
        _check_depth(text)
        root = yaml.compose(text, _LOADER)
    except yaml.MarkedYAMLError as error:
        raise GridshardError(_syntax_message(error, text)) from None
    except yaml.YAMLError as error:
        raise GridshardError(f"it is not YAML: {str(error).splitlines()[0]}") from None
    if root is not None:
        document.value = _ValueBuilder(document.lines).build(root, ())
    return document


def shown_key(key: object) -> str:
    """For a message. A key that has run into its value, as in `secret=KEY`, is shown without the value."""
    return re.sub(r"(?s)([:=\s]).+", r"\1...", str(key))


def _check_depth(text: str) -> None:
    """Refuse deep nesting before composing: PyYAML recurses when it composes, but not when it parses."""
    depth = 0
    for event in yaml.parse(text, _LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > limits.CONFIG_DEPTH:
            raise _too_deep()


def _too_deep() -> GridshardError:
    return GridshardError(
        f"it is nested more than {limits.CONFIG_DEPTH} deep. Check its brackets and aliases."
    )


def _syntax_message(error: yaml.MarkedYAMLError, text: str) -> str:
    number = error.problem_mark.line if error.problem_mark else 0
    line = "".join(text.splitlines()[number : number + 1])
    hint = "Check the indentation and brackets, and quote text that holds any of : # * ? { } [ ]."
    if "\t" in line:
        hint = "Use spaces, not tabs."
    elif "\N{NO-BREAK SPACE}" in "".join(text.splitlines()[: number + 1]):
        hint = "There is a no-break space at or before this line, as pasted text can have. Retype it."
    elif "*" in line:
        hint = 'Put a glob in quotes, as in "*.nc".'
    return f"line {number + 1}: {error.problem}. {hint}"


@dataclass
class _ValueBuilder:
    lines: dict[KeyPath, int]
    built: int = 0

    def build(self, node: yaml.Node, place: KeyPath) -> object:
        self.built += 1
        if self.built > limits.CONFIG_VALUES:
            raise GridshardError(
                f"it holds more than {limits.CONFIG_VALUES:,} values. Use globs, and fewer aliases."
            )
        if len(place) > limits.CONFIG_DEPTH:
            raise _too_deep()
        self.lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value in _NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*place, n)) for n, item in enumerate(node.value)]
        return self._mapping(node, place)

    def _mapping(self, node: yaml.Node, place: KeyPath) -> dict[str, object]:
        own: dict[str, object] = {}
        inherited: dict[str, object] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise GridshardError(f"line {line}: a key must be a name. Quote text that holds braces.")
            if key.value in own:
                raise GridshardError(
                    f"line {line}: the key '{shown_key(key.value)}' is repeated. Keep one of the two."
                )
            self.lines[(*place, key.value)] = line
            built = self.build(value, (*place, key.value))
            if key.value != "<<":
                own[key.value] = built
                continue
            for parent in built if isinstance(built, list) else [built]:
                if not isinstance(parent, dict):
                    raise GridshardError(f"line {line}: '<<' takes a mapping, such as an alias of one.")
                inherited |= {name: item for name, item in parent.items() if name not in inherited}
        return inherited | own
