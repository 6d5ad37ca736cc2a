"""A workflow file, and as much of the expression language as the shipped ones use."""

import json
import re
from contextlib import suppress
from functools import cache

import yaml

_EXPRESSION = re.compile(r"\$\{\{\s*(.*?)\s*\}\}")


@cache
def load(text):
    workflow = yaml.safe_load(text)
    workflow["on"] = workflow.pop(True, None) or workflow["on"]  # YAML 1.1 reads `on` as true
    return workflow


def only_job(workflow):
    (job,) = workflow["jobs"].values()
    return job


def evaluate(expression, context):
    """Anything that is not known fails loudly, so that a test cannot pass by luck."""
    if match := re.fullmatch(r"fromJSON\((.*)\)", expression):
        return json.loads(evaluate(match[1], context))
    first, either, rest = expression.partition(" || ")
    if either:
        with suppress(KeyError):
            if value := evaluate(first, context):
                return value
        return evaluate(rest, context)
    value = context
    for name in expression.split("."):
        value = value[name]
    return value


def expand(value, context):
    if isinstance(value, dict):
        return {name: expand(item, context) for name, item in value.items()}
    if not isinstance(value, str):
        return value
    if (whole := _EXPRESSION.fullmatch(value)) and "}}" not in whole[1]:
        return evaluate(whole[1], context)
    return _EXPRESSION.sub(lambda match: str(evaluate(match[1], context)), value)


def should_run(step, failed, cancelled):
    condition = _EXPRESSION.sub(r"\1", step.get("if", "success()"))
    return {
        "success()": not failed and not cancelled,
        "always()": True,
        "!cancelled()": not cancelled,
    }[condition]
