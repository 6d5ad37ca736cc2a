import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


def test_second_branch():
    @I.ir_module
    class Net:
        @R.function
        def main(flag: R.Tensor((), "bool"), x: R.Tensor((3, 10), "float32")):
            if flag:
                out = R.reshape(R.reshape(x, (30,)), (5, 6))
            else:
                out = R.reshape(R.reshape(x, (2, 15)), (5, 6))
            return out

    target = tvm.target.Target("llvm")
    built = tvm.compile(Net, target=target, relax_pipeline=relax.get_default_pipeline(target))
    x = np.arange(30, dtype="float32").reshape(3, 10)
    got = relax.VirtualMachine(built, tvm.cpu())["main"](
        tvm.runtime.tensor(np.array(False)), tvm.runtime.tensor(x)
    )
    np.testing.assert_array_equal(got.numpy(), x.reshape(5, 6))
