from passblame_runner.irdiff import ir_diff

BEFORE = """\
#loc1 = loc("k(1).py":3:1)
%0 = tt.load %x loc("x"(#loc1))
%1 = arith.subf %0, %y loc(callsite("a"(#loc1) at #loc2))
tt.store %out, %1 loc(#loc1)
"""


def changed(diff):
    return [line for line in diff.splitlines() if line[0] in "+-"]


def test_renumbered_values_and_locations_are_no_change():
    after = "%0 = arith.constant 1\n%1 = tt.load %x\n%2 = arith.subf %1, %y\ntt.store %out, %2\n"
    assert changed(ir_diff(BEFORE, after)) == ["+%0 = arith.constant 1"]


def test_a_change_of_operand_alone_still_shows():
    after = BEFORE.replace("%out, %1", "%out, %0")
    assert changed(ir_diff(BEFORE, after)) == ["-tt.store %out, %1", "+tt.store %out, %0"]
