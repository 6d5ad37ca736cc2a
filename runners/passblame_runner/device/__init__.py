"""Replays and times saved launches on a GPU, through cuda-python and with no compiler."""

from passblame_runner.device.gpu import DeviceError, Gpu, NoGpu, open_gpu
from passblame_runner.device.runnable import Runnable
from passblame_runner.device.timing import time_alone, time_pair

__all__ = ["DeviceError", "Gpu", "NoGpu", "Runnable", "open_gpu", "time_alone", "time_pair"]
