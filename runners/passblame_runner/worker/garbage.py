"""Keeps Python's collector from going through the imported libraries again and again.

That took a fifth of a run. It still collects whatever the tests make.
"""

import atexit
import gc
import os

import pytest

WHILE_IMPORTING = 100_000  # new objects between two collections


class Collector:
    def __init__(self) -> None:
        self._usual = gc.get_threshold()
        gc.set_threshold(WHILE_IMPORTING)
        # After the suite's own handlers. Triton's bindings would list what was left uncollected.
        atexit.register(lambda: os.dup2(os.open(os.devnull, os.O_WRONLY), 2))

    def pytest_collection_finish(self) -> None:
        gc.freeze()
        if gc.get_threshold()[0] == WHILE_IMPORTING:  # unless the suite has set its own
            gc.set_threshold(*self._usual)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        gc.collect(1)
        gc.freeze()
