"""From the bytes of a YAML file to plain values, with the line of each.

The schema says what a scalar means, not YAML's guess: `3.10` stays a version, `no` a label and
`12e45678` an id.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from passblame.config.model import ConfigError, Mistake
from passblame.encoding import NotText, decoded

MAX_DEPTH = 20
MAX_VALUES = 50_000  # with every alias written out
MAX_TEXT = 1 << 20  # likewise

Where = tuple[str | int, ...]
Schema = dict[str, Any]

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_STANDARD_TAG = "tag:yaml.org,2002:"


def _text(data: bytes) -> str:
    try:
        text = decoded(data)
    except NotText as error:
        raise ConfigError(Mistake(error.line, error.complaint)) from None
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff").rstrip("\x1a"))


class _Loader(yaml.SafeLoader):
    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise _too_deep(self.line + 1)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def fetch_flow_collection_start(self, token: Any) -> None:
        # The scanner reads far ahead of the composer, at a cost that grows with the depth.
        if self.flow_level > MAX_DEPTH:
            raise _too_deep(self.line + 1)
        super().fetch_flow_collection_start(token)


def _too_deep(line: int) -> ConfigError:
    return ConfigError(Mistake(line, f"values are nested more than {MAX_DEPTH} deep"))


def _compose(text: str) -> yaml.Node | None:
    # YAML allows a tab after a key, before a comment and at a line's end; PyYAML does not.
    # A no-break space after a key comes with text that was pasted from a web page.
    lines = [line.rstrip(" \t") for line in text.split("\n")]
    lines = [re.sub(r"^( *(?:- +)?[\w-]+:| *-)[\t\xa0]+", r"\1 ", line) for line in lines]
    text = "\n".join(line.replace("\t#", " #") for line in lines)
    try:
        documents = [node for node in yaml.compose_all(text, _Loader) if not _is_null(node)]
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_syntax_mistake(error, lines)) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        message = f"the control character U+{error.character:04X} is not allowed"
        raise ConfigError(Mistake(line, message)) from None
    except (ValueError, OverflowError) as error:  # an escape for a character that does not exist
        if isinstance(error, ConfigError):
            raise
        line = text.count("\n", 0, max(text.find("\\U"), 0)) + 1
        raise ConfigError(Mistake(line, f"this is not valid YAML: {error}")) from None
    if len(documents) > 1:
        raise ConfigError(Mistake(_line(documents[1]), "a second document follows `---`"))
    return documents[0] if documents else None


def _syntax_mistake(error: yaml.MarkedYAMLError, lines: list[str]) -> Mistake:
    problem, mark = error.problem or "", error.problem_mark
    if error.context_mark and ("end" in problem or "could not find" in problem):
        mark = error.context_mark  # where the unfinished thing began
    number = min(mark.line if mark else 0, len(lines) - 1)
    if "'\\t'" in problem:
        message = "YAML does not allow a tab here; use spaces"
    elif "alias" in f"{error.context} {problem}":
        message = "a value that starts with * must be in quotes, unless it names an &anchor"
    else:
        message = f"this is not valid YAML: {problem} {error.context or ''}".strip()
    return Mistake(number + 1, message[:300])


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _is_null(node: yaml.Node) -> bool:
    return bool(node.tag == _STANDARD_TAG + "null")


@dataclass
class Document:
    schema: Schema
    lines: dict[Where, int] = field(default_factory=dict)
    mistakes: list[Mistake] = field(default_factory=list)
    values: int = 0
    characters: int = 0

    def read(self, data: bytes) -> Any:
        root = _compose(_text(data))
        self.lines[()] = 1 if root is None else _line(root)
        return {} if root is None else self._value(root, self.schema, ())

    def _value(self, node: yaml.Node, schema: Schema, where: Where) -> Any:
        self._count(node, len(where))
        while "$ref" in schema:
            schema = self.schema["$defs"][schema["$ref"].rpartition("/")[2]]
        if not node.tag.startswith(_STANDARD_TAG):
            message = "a value that starts with ! must be in quotes"
            raise ConfigError(Mistake(_line(node), message))
        if isinstance(node, yaml.MappingNode):
            found = {}
            for key, (line, inner) in self._entries(node, len(where)).items():
                self.lines[(*where, key)] = line
                known = schema.get("properties", {}).get(key)
                if known is None or not _is_null(inner):  # a key left empty keeps its default
                    found[key] = self._value(inner, known or {}, (*where, key))
            return found
        if isinstance(node, yaml.SequenceNode):
            items = []
            for number, inner in enumerate(node.value):
                self.lines[(*where, number)] = _line(inner)
                items.append(self._value(inner, schema.get("items", {}), (*where, number)))
            return items
        return self._scalar(node, schema)

    def _scalar(self, node: yaml.Node, schema: Schema) -> Any:
        text: str = node.value.strip()
        if re.search("[\0\ud800-\udfff]", text):
            raise ConfigError(Mistake(_line(node), "this escape is not a character of text"))
        if schema.get("type") == "integer":
            return int(text.partition(".")[0]) if re.fullmatch(r"\d{1,18}(\.0+)?", text) else text
        if schema.get("type") == "boolean":
            return _BOOLEANS.get(text.lower(), text)
        return text.lower() if text.lower() in schema.get("enum", ()) else text

    def _entries(self, node: yaml.MappingNode, depth: int) -> dict[str, tuple[int, yaml.Node]]:
        self._count(node, depth)
        own: dict[str, tuple[int, yaml.Node]] = {}
        merged: dict[str, tuple[int, yaml.Node]] = {}
        for key, value in node.value:
            self._count(key, depth)
            sources = value.value if isinstance(value, yaml.SequenceNode) else [value]
            if not isinstance(key, yaml.ScalarNode):
                self.mistakes.append(Mistake(_line(key), "a key must be a plain word"))
            elif key.value == "<<" and all(isinstance(s, yaml.MappingNode) for s in sources):
                for source in sources:
                    merged = self._entries(source, depth + 1) | merged
            elif key.value in own:
                message = f"`{key.value[:60]}` is given twice, first on line {own[key.value][0]}"
                self.mistakes.append(Mistake(_line(key), message))
            else:
                own[key.value] = (_line(key), value)
        return merged | own

    def _count(self, node: yaml.Node, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise _too_deep(_line(node))
        self.values += 1
        self.characters += len(node.value)
        if self.values > MAX_VALUES or self.characters > MAX_TEXT:
            message = (
                f"with its aliases written out, the file has more than {MAX_VALUES:,} values "
                f"or {MAX_TEXT >> 20} MiB of text"
            )
            raise ConfigError(Mistake(_line(node), message))
