"""Runs PTX that is written by hand."""

import numpy as np

from passblame_runner.semantics import Call
from passblame_runner.semantics.ptx import launch
from passblame_runner.semantics.ptx.launch import Binary
from tests.semantics.launching import tensor

# %rd1 points to the data, %r1 is the thread, %rd2 points to its word and %r2 to its shared one.
FRAME = """
.version 8.7
.target sm_90a
.address_size 64
.extern .shared .align 16 .b8 shared[];
{before}
.visible .entry kernel(.param .u64 .ptr .global .align 1 data, .param .u64 scratch)
.reqntid {threads}
{{
.reg .pred %p<9>; .reg .b16 %rs<9>; .reg .b32 %r<20>; .reg .b64 %rd<20>;
ld.param.u64 %rd1, [data];
mov.u32 %r1, %tid.x;
mad.wide.u32 %rd2, %r1, 4, %rd1;
mov.u32 %r2, shared;
mad.lo.s32 %r2, %r1, 4, %r2;
{body}
ret;
}}
"""


def text_of(body, threads=64, before=""):
    return FRAME.format(body=body, threads=threads, before=before)


def run(body, data=None, threads=64, before="", swapped=(), **metadata):
    """The run, and the words that it leaves."""
    given = tensor(np.arange(threads, dtype=np.int32) if data is None else data)
    binary = Binary(text_of(body, threads, before), {"shared": 1024, **metadata})
    done = launch.run(binary, Call((1, 1, 1), (given,)), [np.zeros(1, int)], 1e9, swapped)
    left = next((each.bytes for each in done.memory.allocations), given.storage.data)
    return done, left.view(np.int32)


def words(body, **options):
    done, left = run(body, **options)
    assert (done.trap, done.hazards, done.memory.strays) == (None, [], {})
    return left.tolist()
