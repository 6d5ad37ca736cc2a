"""The ways to break a kernel. A rule yields its edits of one site, and knows no kernel by name."""

import ast

from .sites import Site

ATOMICS = ("tl.atomic_add", "tl.atomic_cas", "tl.atomic_xchg")
SIGNS = {ast.Add: "-", ast.Sub: "+", ast.Mult: "+", ast.Div: "*", ast.FloorDiv: "%", ast.Mod: "//"}
LOOKALIKES = {
    "tl.max": "tl.min",
    "tl.maximum": "tl.minimum",
    "tl.minimum": "tl.maximum",
    "tl.sum": "tl.max",
    "tl.exp": "tl.exp2",
    "tl.log": "tl.log2",
    "tl.rsqrt": "tl.sqrt",
    "tl.floor": "tl.ceil",
}
NARROWER = {
    "float32": ("float16", "bfloat16"),
    "float16": ("bfloat16",),
    "bfloat16": ("float16",),
    "int64": ("int32", "int8"),
    "int32": ("int16", "int8"),
}


def is_operation(node, kind):
    return isinstance(node, ast.BinOp) and isinstance(node.op, kind)


def is_stride(node):
    return isinstance(node, ast.Name) and node.id.startswith("stride")


def is_barrier(site):
    return isinstance(site.node, ast.Expr) and site.text(site.node) == "tl.debug_barrier()"


def joined(site, left, sign, right):
    return {site.node: f"(({site.text(left)}) {sign} ({site.text(right)}))"}


def compared(site, signs):
    node = site.node
    if isinstance(node, ast.Compare) and (sign := signs.get(type(node.ops[0]))):
        yield joined(site, node.left, sign, node.comparators[0])


# Masks


def drop_mask(site):
    if site.keyword("mask"):
        yield {site.node: site.call_with(without=("mask", "other"))}


def drop_other(site):
    if site.keyword("other"):
        yield {site.node: site.call_with(without=("other",))}


def change_other(site):
    if other := site.keyword("other"):
        yield {other: "1.0" if site.text(other) == "0.0" else "0"}


def loosen_bound(site):
    yield from compared(site, {ast.Lt: "<=", ast.GtE: "+ 1 >="})


def tighten_bound(site):
    yield from compared(site, {ast.Lt: "+ 1 <", ast.GtE: ">"})


def drop_condition(site):
    if is_operation(site.node, ast.BitAnd):
        yield {site.node: site.text(site.node.left)}
        yield {site.node: site.text(site.node.right)}


def drop_where(site):
    if site.calls("tl.where"):
        yield {site.node: f"({site.text(site.node.args[1])})"}


# Strides


def other_stride(site):
    if is_stride(site.node):
        for parameter in site.function.args.args:
            if parameter.arg.startswith("stride"):
                yield {site.node: parameter.arg}


def unit_stride(site):
    if is_stride(site.node):
        yield {site.node: "1"}


def stride_off_by_one(site):
    if is_stride(site.node):
        yield {site.node: f"({site.node.id} - 1)"}
        yield {site.node: f"({site.node.id} + 1)"}


def drop_advance(site):
    if isinstance(site.node, ast.AugAssign) and any(map(is_stride, ast.walk(site.node))):
        yield {site.node: "pass"}


def other_dimension(site):
    if site.calls_method("stride"):
        yield {site.node.args[0]: "0" if site.node.args[0].value else "1"}


def assume_contiguous(site):
    if site.calls_method("stride"):
        tensor, dimension = site.text(site.node.func.value), site.node.args[0].value
        yield {site.node: f"{tensor}.shape[{dimension + 1}:].numel()"}


def drop_contiguous(site):
    if site.calls_method("contiguous"):
        yield {site.node: site.text(site.node.func.value)}


# Casts and precisions


def drop_cast(site):
    if site.calls_method("to"):
        yield {site.node: f"({site.text(site.node.func.value)})"}


def narrow_type(site):
    if isinstance(site.node, ast.Attribute):
        for narrower in NARROWER.get(site.node.attr, ()):
            yield {site.node: f"{site.text(site.node.value)}.{narrower}"}


def narrow_operand(site):
    if site.calls("tl.sum", "tl.cumsum", "tl.max"):
        operand = site.node.args[0]
        for narrower in NARROWER["float32"]:
            yield {operand: f"({site.text(operand)}).to(tl.{narrower})"}


def round_result(site):
    if site.calls("tl.dot", "tl.exp", "tl.log", "tl.rsqrt", "tl.sum", "tl.cumsum"):
        for narrower in NARROWER["float32"]:
            yield {site.node: f"{site.text(site.node)}.to(tl.{narrower}).to(tl.float32)"}


def round_stored(site):
    if site.calls("tl.store", "tl.atomic_add") and not isinstance(site.node.args[1], ast.Constant):
        value = site.node.args[1]
        for narrower in NARROWER["float32"]:
            yield {value: f"({site.text(value)}).to(tl.{narrower})"}


def lower_dot_precision(site):
    if precision := site.keyword("input_precision"):
        yield {site.node: site.call_with(without=("input_precision",))}
        yield {precision: '"tf32x3"'}


# Barriers, locks and atomics


def drop_barrier(site):
    if is_barrier(site):
        yield {site.node: "pass"}


def move_barrier(site, step):
    if is_barrier(site) and (other := site.neighbour(step)):
        yield {site.node: site.text(other), other: site.text(site.node)}


def early_barrier(site):
    yield from move_barrier(site, -1)


def late_barrier(site):
    yield from move_barrier(site, 1)


def drop_lock(site):
    if isinstance(site.node, ast.While) and "tl.atomic_cas" in site.text(site.node.test):
        yield {site.node: "pass"}


def drop_unlock(site):
    if site.calls("tl.atomic_xchg"):
        yield {site.node: "pass"}


def plain_update(site):
    if site.calls(*ATOMICS) and isinstance(site.parent, ast.Expr):
        pointer, value = map(site.text, site.node.args)
        mask = f", mask={site.text(site.keyword('mask'))}" if site.keyword("mask") else ""
        if site.calls("tl.atomic_add"):
            value = f"tl.load({pointer}{mask}) + {value}"
        yield {site.node: f"tl.store({pointer}, {value}{mask})"}


def weaken_atomic(site):
    if site.calls(*ATOMICS):
        yield {site.node: site.call_with('sem="relaxed"')}
        yield {site.node: site.call_with('scope="cta"')}


# Operators


def other_sign(site):
    node = site.node
    if isinstance(node, ast.BinOp) and (sign := SIGNS.get(type(node.op))):
        yield joined(site, node.left, sign, node.right)


def drop_term(site):
    if is_operation(site.node, ast.Add | ast.Sub):
        yield {site.node: f"({site.text(site.node.left)})"}


def other_comparison(site):
    yield from compared(site, {ast.Eq: "!=", ast.NotEq: "==", ast.GtE: "<="})


def other_function(site):
    if site.calls(*LOOKALIKES):
        yield {site.node.func: LOOKALIKES[site.text(site.node.func)]}


def forget_total(site):
    node = site.node
    if isinstance(node, ast.AugAssign) and "_ptr" not in site.text(node.target):
        yield {node: f"{site.text(node.target)} = {site.text(node.value)}"}


def other_constant(site):
    if isinstance(site.node, ast.Constant) and isinstance(site.parent, ast.BinOp):
        yield {site.node: repr(site.node.value + 1)}


# Configs


def scaled(site, value):
    yield {value: f"{site.text(value)} * 2"}
    yield {value: f"{site.text(value)} // 2"}


def resize_block(site):
    """Both the grid and the kernel see the new size."""
    if isinstance(site.node, ast.Assign) and site.text(site.node).startswith("block"):
        yield from scaled(site, site.node.value)


def resize_constant(site):
    """Only the kernel sees the new size."""
    if isinstance(site.node, ast.keyword) and site.node.arg.isupper():
        yield from scaled(site, site.node.value)


def other_warps(site):
    if warps := site.keyword("num_warps"):
        for count in (1, 2, 4, 8, 16, 32):
            yield {warps: str(count)}


def other_stages(site):
    if stages := site.keyword("num_stages"):
        for count in (1, 5):
            yield {stages: str(count)}


def round_down(site):
    if site.calls("triton.cdiv"):
        yield joined(site, site.node.args[0], "//", site.node.args[1])


def grid_axes(site):
    is_launch = isinstance(site.node, ast.Call) and isinstance(site.node.func, ast.Subscript)
    return site.node.func.slice.elts if is_launch else []


def resize_grid(site):
    for axis in grid_axes(site):
        yield {axis: f"{site.text(axis)} + 1"}
        yield {axis: f"{site.text(axis)} - 1"}


def swap_grid(site):
    if len(axes := grid_axes(site)) > 1:
        yield {axes[0]: site.text(axes[1]), axes[1]: site.text(axes[0])}


def in_kernels(*rules):
    return {rule: lambda site: site.in_kernel for rule in rules}


def in_wrappers(*rules):
    return {rule: lambda site: not site.in_kernel for rule in rules}


def anywhere(*rules):
    return {rule: lambda site: True for rule in rules}


# Each family's rules, and where each applies.
FAMILIES = {
    "masks": in_kernels(
        drop_mask, drop_other, change_other, loosen_bound, tighten_bound, drop_condition, drop_where
    ),
    "strides": in_kernels(other_stride, unit_stride, stride_off_by_one, drop_advance)
    | in_wrappers(other_dimension, assume_contiguous, drop_contiguous),
    "casts": in_kernels(drop_cast, narrow_operand, round_result, round_stored, lower_dot_precision)
    | anywhere(narrow_type),
    "barriers": in_kernels(
        drop_barrier,
        early_barrier,
        late_barrier,
        drop_lock,
        drop_unlock,
        plain_update,
        weaken_atomic,
    ),
    "operators": in_kernels(
        other_sign, drop_term, other_comparison, other_function, forget_total, other_constant
    ),
    "configs": in_wrappers(
        resize_block, resize_constant, other_warps, other_stages, round_down, resize_grid, swap_grid
    ),
}


def edits(site: Site):
    """Each edit that a rule makes of this site, with the family's name and the rule's."""
    for family, rules in FAMILIES.items():
        for rule, applies in rules.items():
            if applies(site):
                for edit in rule(site):
                    yield family, rule.__name__, edit
