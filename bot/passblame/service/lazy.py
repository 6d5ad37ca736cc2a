"""A cached property with no lock."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):
    """Python 3.11's `cached_property` holds one lock for all instances while it computes, so one
    slow request to GitHub would stop every worker.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type) -> T:
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
