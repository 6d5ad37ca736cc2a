"""A pytest plugin that notes the CPU time of each check through PTX, a line for each."""

import time


def pytest_addoption(parser):
    parser.addoption("--ptx-clock", help="the file to append to")


def pytest_configure(config):
    from passblame_runner.blame.by_execution import judge

    check = judge.through_ptx

    def timed(*arguments):
        began = time.process_time()
        try:
            return check(*arguments)
        finally:
            with open(config.getoption("--ptx-clock"), "a") as file:
                print(time.process_time() - began, file=file)

    judge.through_ptx = timed
