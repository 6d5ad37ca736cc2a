"""Threads that part and meet, and the order that barriers and waits give their accesses."""

import numpy as np
import pytest

from passblame_runner.semantics import Call, NotJudged
from passblame_runner.semantics.ptx import launch, regions
from passblame_runner.semantics.ptx.launch import Binary
from tests.ptx.kernels import run, text_of, words
from tests.semantics.launching import tensor

STORE = "st.global.b32 [%rd2], %r3;"
# Each thread gets the number of the same lane in the other warp.
SWAP = "st.shared.b32 [%r2], %r1; {} xor.b32 %r4, %r2, 128; ld.shared.b32 %r3, [%r4];"
SWAPPED = [n ^ 32 for n in range(64)]
SET_UP = """mov.u32 %r5, shared; setp.eq.s32 %p1, %r1, 0;
    @%p1 mbarrier.init.shared::cta.b64 [%r5+512], {}; bar.sync 0;"""
ARRIVE = "mbarrier.arrive.shared::cta.b64 _, [%r5+512];"
WAIT = "{.reg .pred p; on: mbarrier.try_wait.parity.shared.b64 p, [%r5+512], 0; @!p bra on;}"
COPY = "cp.async.ca.shared.global [%r2], [%rd2], 4; cp.async.commit_group;"


def test_threads_leave_a_loop_one_by_one_and_meet_again():
    body = """mov.b32 %r3, 0; mov.b32 %r4, 0;
        on: add.s32 %r3, %r3, 2; add.s32 %r4, %r4, 1; setp.le.s32 %p1, %r4, %r1; @%p1 bra on;
        shfl.sync.bfly.b32 %r3, %r3, 1, 31, -1;"""
    assert words(body + STORE) == [2 * (n ^ 1) + 2 for n in range(64)]


def test_code_that_is_laid_out_of_line_comes_before_the_shuffle_after_it():
    body = f"""mov.b32 %r3, %r1; setp.lt.s32 %p1, %r1, 3; @%p1 bra aside;
        back: shfl.sync.idx.b32 %r3, %r3, 2, 31, -1; {STORE} ret;
        aside: mov.b32 %r3, 100; bra back;"""
    assert words(body) == [100] * 32 + [34] * 32


def test_each_call_has_its_own_parameters():
    before = """.func (.param .b32 out) twice(.param .b32 in) { .reg .b32 %r<2>;
        ld.param.b32 %r1, [in]; add.s32 %r1, %r1, %r1; st.param.b32 [out], %r1; ret; }"""
    call = """{.param .b32 a; .param .b32 b; st.param.b32 [a], %r3;
        call.uni (b), twice, (a); ld.param.b32 %r3, [b];}"""
    assert words(f"mov.b32 %r3, %r1; {call} {call} {STORE}", before=before)[:3] == [0, 4, 8]


def test_atomics_give_each_thread_a_ticket():
    body = "atom.global.add.u32 %r3, [%rd1+256], 1;" + STORE
    assert words(body, data=np.zeros(65, np.int32)) == list(range(65))


def test_blocks_of_a_cluster_read_each_others_memory():
    body = """mov.u32 %r5, %cluster_ctarank; st.shared.b32 [%r2], %r5; xor.b32 %r6, %r5, 1;
        barrier.cluster.arrive; barrier.cluster.wait;
        mapa.shared::cluster.u32 %r4, %r2, %r6; ld.shared::cluster.b32 %r3, [%r4];
        mad.wide.u32 %rd2, %r5, 128, %rd2;"""
    options = {"threads": 32, "data": np.zeros(64, np.int32), "num_ctas": 2}
    assert words(body + STORE, **options) == [1] * 32 + [0] * 32
    assert run(body.replace("barrier.cluster.wait;", "") + STORE, **options)[0].hazards


ORDERED = {
    "barrier": (SWAP.format("bar.sync 0;"), "bar.sync 0;"),
    "counted barrier": (SWAP.format("bar.sync 3, 64;"), "bar.sync 3, 64;"),
    "mbarrier": (SET_UP.format(64) + SWAP.format(ARRIVE + WAIT), WAIT),
    "wait": (
        SWAP.replace("st.shared.b32 [%r2], %r1;", COPY).format(
            "cp.async.wait_group 0; bar.sync 0;"
        ),
        "cp.async.wait_group 0;",
    ),
}


@pytest.mark.parametrize("name", ORDERED)
def test_without_what_orders_them_two_warps_race(name):
    body, ordering = ORDERED[name]
    assert words(body + STORE) == SWAPPED
    done, left = run(body.replace(ordering, "") + STORE)
    assert left.tolist() == SWAPPED  # lockstep hides it
    assert {each.earlier.asynchronous for each in done.hazards} == {name == "wait"}


def test_a_wait_covers_only_the_groups_that_it_names():
    body = COPY + "cp.async.commit_group; cp.async.wait_group {}; ld.shared.b32 %r3, [%r2];" + STORE
    assert words(body.format(1)) == list(range(64))
    assert run(body.format(2))[0].hazards


def test_a_barrier_for_one_warp_orders_no_other():
    assert run(SWAP.format("shr.u32 %r6, %r1, 5; bar.sync %r6, 32;") + STORE)[0].hazards


def test_a_write_races_with_an_earlier_read():
    body = SWAP.format("bar.sync 0;") + "st.shared.b32 [%r2], 7;"
    (hazard,) = run(body + STORE)[0].hazards
    assert (hazard.earlier.writes, hazard.later.writes) == (False, True)


@pytest.mark.parametrize("reader", [0, 63])
def test_a_read_races_with_the_atomics_of_any_other_warp(reader):
    body = f"""mov.u32 %r4, shared; red.shared.add.u32 [%r4], 1; bar.sync 0;
        setp.eq.s32 %p1, %r1, {reader}; @%p1 ld.shared.b32 %r3, [%r4];"""
    assert not run(body)[0].hazards and run(body.replace("bar.sync 0;", ""))[0].hazards


def test_a_long_log_keeps_what_can_still_race(monkeypatch):
    monkeypatch.setattr(regions, "LONG_LOG", 200)
    body = SWAP.format("st.shared.b32 [%r2+256], %r1;" * 20)
    assert {each.later.writes for each in run(body + STORE)[0].hazards} == {False}


def test_warps_that_write_the_same_value_do_not_race():
    body = "mov.u32 %r4, shared; st.shared.b32 [%r4], 9; ld.shared.b32 %r3, [%r4];"
    assert words(body + STORE) == [9] * 64
    assert run(body.replace("9", "%r1") + STORE)[0].hazards


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (SET_UP.format(65) + ARRIVE + WAIT, "an mbarrier that never completes"),
        ("bar.sync 1, 96;", "a barrier that never completes"),
        ("mov.u32 %r5, shared;" + ARRIVE, "has not been set up"),
        (SET_UP.format(64).replace("bar.sync 0;", "") + ARRIVE, "no barrier after the warp"),
        ("st.shared.b32 [%r2+1024], 0;", "outside the shared memory"),
        ("ld.global.b32 %r3, [%rd2+2];", "misaligned"),
    ],
)
def test_what_a_gpu_would_not_survive(body, message):
    assert message in str(run(body)[0].trap)


def test_warps_that_have_ended_are_not_waited_for():
    assert words("setp.ge.s32 %p1, %r1, 32; @%p1 ret; bar.sync 0; mov.b32 %r3, 5;" + STORE)[
        31:33
    ] == [5, 32]


def test_an_access_past_a_tensor_is_noted_and_the_run_goes_on():
    done, left = run("ld.global.b32 %r3, [%rd2+4];" + STORE, threads=32)
    assert (left.tolist(), list(done.memory.strays)) == ([*range(1, 32), 0], [False])
    assert done.memory.strays[False].where.startswith("past the end")


def test_a_narrow_atomic_may_take_the_whole_last_word():
    body = "ld.global.b32 %r3, [%rd1]; atom.global.cas.b32 %r4, [%rd1], %r3, 7;"
    given = Call((1, 1, 1), (tensor(np.zeros(1, np.int16)),))
    done = launch.run(Binary(text_of(body, 32), {}), given, [np.zeros(1, int)], 1e9)
    assert (done.memory.strays, done.memory.allocations[0].bytes.tolist()) == ({}, [7, 0])


@pytest.mark.parametrize("order", ["acquire", "relaxed"])
def test_warps_that_run_apart_may_meet_at_a_flag(order):
    body = f"""setp.ge.s32 %p1, %r1, 32; @%p1 bra write;
        on: ld.{order}.gpu.global.b32 %r4, [%rd1+256]; setp.eq.s32 %p2, %r4, 0; @%p2 bra on;
        ld.shared.b32 %r3, [%r2+128]; {STORE} ret;
        write: st.shared.b32 [%r2], %r1; bar.sync 2, 32; st.release.gpu.global.b32 [%rd1+256], 1;"""
    done, left = run(body, data=np.zeros(65, np.int32))
    assert (left[0], bool(done.hazards)) == (32, order == "relaxed")


def test_a_loop_with_no_end_is_not_judged():
    with pytest.raises(NotJudged, match="budget"):
        run("on: bra on;")
