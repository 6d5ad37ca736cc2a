"""Holds replies and payloads to GitHub's published description."""

from functools import cache


@cache
def _model(name):
    from githubkit_schemas.latest import models  # slow, so only when validation is on

    return getattr(models, name)


def check_reply(schema, data):
    """`schema` is a model's name; a list is checked item by item."""
    for item in data if isinstance(data, list) else [data]:
        _model(schema).model_validate(item)


def check_payload(event, payload):
    words = f"webhook_{event}_{payload.get('action', '')}".split("_")
    _model("".join(word.title() for word in words)).model_validate(payload)
