"""Small modules written by hand, for IR that no compiler would emit."""

from passblame_runner.semantics import Call, execute, load
from tests.semantics.launching import empty

CONSTANTS = """
%c0 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%c1 = "arith.constant"() <{value = 1 : i32}> : () -> i32
%true = "arith.constant"() <{value = true}> : () -> i1
"""


def module(body):
    return f"""
"builtin.module"() ({{
  "tt.func"() <{{sym_name = "kernel", sym_visibility = "public"}}> ({{
  ^bb0(%out: !tt.ptr<i32>):
    {CONSTANTS}{body}
    "tt.return"() : () -> ()
  }}) : () -> ()
}}) : () -> ()
"""


def run(body, grid=1, **options):
    return execute(load(module(body)), Call((grid, 1, 1), (empty(4, "i32"),)), **options)
