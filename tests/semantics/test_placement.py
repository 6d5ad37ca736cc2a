"""Where layouts put their elements, held against the compiler's own tables."""

from types import SimpleNamespace

import numpy as np
import pytest
from triton._C.libtriton import gluon_ir, ir

from passblame_runner.semantics.ops.placement import placement
from tests.semantics.launching import RELEASE

if RELEASE < (3, 9):
    pytest.skip("earlier releases abort when asked for these tables", allow_module_level=True)

from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.blackwell import TensorMemoryLayout


def ours_and_theirs(layout, shape, bits):
    context = ir.context()
    ir.load_dialects(context)
    builder = gluon_ir.GluonOpBuilder(context, "sm100")
    element, encoding = getattr(builder, f"get_int{bits}_ty")(), layout._to_ir(builder)
    in_shared = not isinstance(layout, TensorMemoryLayout)
    make = builder.get_shared_mem_desc_ty if in_shared else builder.get_tensor_mem_desc_ty
    text = str(make(element, shape, encoding, shape))
    ours = placement(text, SimpleNamespace(aliases={}, ctas=1))
    return ours.positions[0], builder.to_linear_layout(encoding, shape)


@pytest.mark.parametrize(
    ("layout", "shape", "bits"),
    [
        (gl.SwizzledSharedLayout(4, 2, 4, [1, 0]), [32, 32], 16),
        (gl.SwizzledSharedLayout(8, 1, 8, [0, 1]), [16, 32], 16),
        (gl.SwizzledSharedLayout(2, 1, 4, [2, 0, 1]), [4, 2, 16], 32),
        (gl.SharedLinearLayout([[0, 1], [1, 2], [0, 2], [2, 1]]), [4, 4], 8),
        *(
            (gl.NVMMASharedLayout(swizzle, bits, transposed=transposed), shape, bits)
            for swizzle, bits in [(0, 8), (32, 16), (64, 32), (128, 8), (128, 16)]
            for transposed in ([False, True] if swizzle else [False])
            for shape in ([128, 256], [512, 512 if swizzle else 128], [16, 512])
            if not transposed or shape[0] > 16
        ),
    ],
)
def test_shared_memory(layout, shape, bits):
    ours, theirs = ours_and_theirs(layout, shape, bits)
    assert [ours[tuple(basis)] for basis in theirs.offset_bases] == [
        1 << bit for bit in range(ours.size.bit_length() - 1)
    ]
    assert len(np.unique(ours)) == ours.size


@pytest.mark.parametrize("shape", [[128, 64], [256, 128]])
@pytest.mark.parametrize("block", [(128, 64), (64, 32), (64, 64)])
@pytest.mark.parametrize(("bits", "stride"), [(32, 1), (16, 1), (16, 2), (8, 1)])
def test_tensor_memory(shape, block, bits, stride):
    ours, theirs = ours_and_theirs(TensorMemoryLayout(block, stride), shape, bits)
    words, part = np.divmod(ours, 32 // bits)
    for found, bases in (
        (words % 128, theirs.rows),
        (words // 128 * 32 // bits + part, theirs.cols),
    ):
        for bit, basis in enumerate(bases):
            assert not any(basis) or found[tuple(basis)] == 1 << bit
