"""Say what the schema found wrong in the words of someone who edits the file."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any

from jsonschema import ValidationError

from passblame.config.document import Schema, Where

_TYPES = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "object": "a set of `key: value` lines",
    "string": "text",
}


def name_of(where: Where) -> str:
    keys = [part for part in where if isinstance(part, str)]
    if not keys:
        return "the file"
    return f"{'an item of ' if isinstance(where[-1], int) else ''}`{'.'.join(keys)}`"


def explain(error: ValidationError, root: Schema) -> Iterator[tuple[Where, str]]:
    where: Where = tuple(error.absolute_path)
    name = name_of(where)
    value: Any = error.instance
    rule: Any = error.validator_value
    schema: Any = error.schema
    match str(error.validator):
        case "additionalProperties":
            valid = list(schema["properties"])
            for key in value:
                if key not in valid:
                    hint = did_you_mean(key, valid) or _belongs_elsewhere(key, root)
                    inside = f" in {name}" if where else ""
                    message = f"unknown key {_shown(key)}{inside}.{hint} Valid keys: {_list(valid)}"
                    yield (*where, key), message
        case "required":
            yield where, f"{name} needs {' and '.join(f'`{k}`' for k in rule if k not in value)}"
        case "enum":
            hint = did_you_mean(str(value), map(str, rule))
            yield where, f"{name} cannot be {_shown(value)}.{hint} Valid values: {_list(rule)}"
        case "type" if "enum" not in schema:
            kinds = [rule] if isinstance(rule, str) else rule
            wanted = " or ".join(_TYPES[kind] for kind in kinds if kind in _TYPES)
            yield where, f"{name} must be {wanted}, not {_shown(value)}{_what_it_holds(schema)}"
        case "pattern":
            yield where, f"{name} must be {schema['title']}, not {_shown(value)}"
        case "dependentRequired":
            for key, (other,) in rule.items():
                if key in value and other not in value:
                    yield (*where, key), f"`{key}` needs `{other}` beside it"
        case "minimum" | "maximum":
            yield where, f"{name} must be from {schema['minimum']} to {schema['maximum']}"
        case "minLength" | "minItems":
            yield where, f"{name} is empty"
        case "maxLength":
            yield where, f"{name} is longer than {rule} characters"
        case "maxItems":
            yield where, f"{name} has more than {rule} items"


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return _TYPES["object" if isinstance(value, dict) else "array"]
    text = " ".join(str(value).split())
    return f"`{text[:60]}{'...' if len(text) > 60 else ''}`" if text else "empty"


def _list(words: Iterable[object]) -> str:
    return ", ".join(map(str, words))


def did_you_mean(word: str, valid: Iterable[str]) -> str:
    word, valid = word[:60].lower().replace("_", "-"), list(valid)
    close = get_close_matches(word, valid, n=1, cutoff=0.65) or [
        other for other in valid if len(word) > 2 and word in other
    ]
    return f" Did you mean `{close[0]}`?" if close else ""


def _belongs_elsewhere(key: str, root: Schema) -> str:
    if key in root["properties"]:
        return " It belongs at the top level, with no indent."
    for name, schema in root["properties"].items():
        if key in schema.get("items", schema).get("properties", {}):
            return f" It belongs under `{name}`."
    return ""


def _what_it_holds(schema: Schema) -> str:
    inner = schema.get("items", schema)
    if "enum" in inner:
        return f". Valid values: {_list(inner['enum'])}"
    return f". Valid keys: {_list(inner['properties'])}" if "properties" in inner else ""
