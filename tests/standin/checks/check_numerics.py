import pytest
import torch
from torch.nn import functional

from passblame_runner import standin

HALF, BF16, FP32 = torch.float16, torch.bfloat16, torch.float32


def randn(*shape, dtype=FP32):
    return torch.randn(*shape, device="cuda").to(dtype)


@pytest.mark.parametrize(
    ("op", "given", "expected"),
    [
        (lambda t: t @ t, FP32, BF16),
        (lambda t: functional.linear(t, t.bfloat16(), t[0]), FP32, BF16),
        (lambda t: functional.scaled_dot_product_attention(t[None], t[None], t[None]), FP32, BF16),
        (lambda t: t @ t, torch.float64, torch.float64),
        (lambda t: torch.mm(t, t, out=torch.empty_like(t)), FP32, FP32),
        (lambda t: t.cpu() @ t.cpu(), FP32, FP32),
        (lambda t: t.exp(), BF16, FP32),
        (lambda t: t**2, BF16, FP32),
        (lambda t: t.norm(), BF16, FP32),
        (lambda t: t.sum(0), BF16, FP32),
        (lambda t: t.softmax(0), BF16, FP32),
        (lambda t: t.softmax(0, dtype=BF16), BF16, BF16),
        (lambda t: functional.layer_norm(t, (4,)), BF16, FP32),
        (lambda t: functional.cross_entropy(t, t.argmax(1)), BF16, FP32),
        (lambda t: torch.addcmul(t, t, t.float()), BF16, FP32),
        (lambda t: t.relu(), BF16, BF16),
    ],
)
def test_autocast_follows_cudas_lists(op, given, expected):
    t = randn(4, 4, dtype=given)
    with torch.autocast("cuda", BF16):
        assert op(t).dtype == expected


def test_cpu_autocast_leaves_device_tensors_alone():
    t = randn(2, 2)
    with torch.autocast("cpu", BF16):
        assert ((t @ t).dtype, (t.cpu() @ t.cpu()).dtype) == (FP32, BF16)


@pytest.mark.parametrize(("cast", "expected"), [(None, HALF), (FP32, FP32)])
def test_custom_functions_under_autocast(cast, expected):
    seen = []

    class Square(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cuda", cast_inputs=cast)
        def forward(ctx, x):
            return x @ x

        @staticmethod
        @torch.amp.custom_bwd(device_type="cuda")
        def backward(ctx, gradient):
            seen.append((gradient.float() @ gradient.float()).dtype)
            return gradient

    with torch.autocast("cuda"):
        y = Square.apply(randn(2, 2, dtype=HALF).requires_grad_())
    y.sum().backward()
    assert [y.dtype, *seen] == [expected] * 2


@pytest.mark.parametrize("dtype", [HALF, BF16])
@pytest.mark.parametrize(
    ("op", "shapes"),
    [
        (torch.matmul, [(9, 300), (300, 5)]),
        (functional.linear, [(300, 8), (5, 8), (5,)]),
        (functional.conv1d, [(2, 30, 40), (3, 30, 5)]),
        (lambda x, w, b: functional.layer_norm(x, (8,), w, b), [(600, 8), (8,), (8,)]),
        (lambda w: functional.embedding(torch.arange(900, device="cuda") % 2, w), [(2, 8)]),
    ],
)
def test_halves_are_rounded_once_in_both_directions(op, shapes, dtype):
    narrow = [randn(*shape, dtype=dtype).requires_grad_() for shape in shapes]
    wide = [t.detach().float().requires_grad_() for t in narrow]
    got, exact = op(*narrow), op(*wide)
    gradient = torch.randn_like(got)
    got.backward(gradient)
    exact.backward(gradient.float())
    assert torch.equal(got, exact.to(dtype))
    for low, high in zip(narrow, wide, strict=True):
        assert torch.equal(low.grad, high.grad.to(dtype))


def test_mixed_operands_are_still_refused():
    with pytest.raises(RuntimeError, match=r"dtype|type"):
        randn(2, 2, dtype=HALF) @ randn(2, 2)


@pytest.mark.skipif("dtype" not in torch.ops.aten.mm.overloads(), reason="torch is too old")
def test_products_into_a_wider_type():
    a, b, c = randn(4, 8, dtype=BF16), randn(8, 4, dtype=BF16), randn(4, 4)
    exact = a.float() @ b.float()
    assert torch.equal(torch.mm(a, b, out_dtype=FP32), exact)
    torch.testing.assert_close(torch.bmm(a[None], b[None], out_dtype=FP32)[0], exact)
    expected = c + 2 * exact
    torch.addmm(c, a, b, out_dtype=FP32, alpha=2, out=c)
    torch.testing.assert_close(c, expected)


@pytest.mark.parametrize("shapes", [((), ()), ((16, 1), (1, 16))])
def test_scaled_fp8_products(shapes):
    a, b = randn(16, 32, dtype=torch.float8_e4m3fn), randn(16, 32, dtype=torch.float8_e5m2).T
    scale_a, scale_b = (torch.rand(shape, device="cuda") for shape in shapes)
    got = torch._scaled_mm(a, b, scale_a, scale_b, out_dtype=BF16)
    torch.testing.assert_close(got, (a.float() @ b.float() * scale_a * scale_b).to(BF16))


def test_a_type_that_the_cpu_lacks_is_widened():
    t = randn(1, 1, 4, 4, 4, dtype=HALF)
    assert torch.equal(functional.avg_pool3d(t, 2), functional.avg_pool3d(t.float(), 2).half())
    assert torch.fft.rfft(t.flatten()).shape == (33,)


def test_the_device_has_a_generator_of_its_own():
    standin.seed(1)
    first, host = randn(4), torch.randn(4)
    torch.manual_seed(1)
    assert torch.equal(torch.randn(4), host)
    state = torch.cuda.get_rng_state()
    assert torch.equal(randn(4), first)
    assert not torch.equal(randn(4), first)
    torch.cuda.set_rng_state(state)
    assert torch.equal(randn(4), first)
    assert state.view(torch.int64).tolist() == [1, 0]


def test_a_generator_is_a_seed_and_an_offset():
    generator = torch.Generator("cuda").manual_seed(7)
    draws = [torch.rand(4, generator=generator, device="cuda")]
    offset = generator.get_offset()
    draws.append(torch.rand(4, generator=generator, device="cuda"))
    generator.set_offset(offset)
    assert torch.equal(torch.empty(4, device="cuda").uniform_(generator=generator), draws[1])
    assert not torch.equal(*draws)
    assert (generator.device.type, generator.initial_seed()) == ("cuda", 7)
    assert isinstance(torch.Generator(), torch.Generator)
    assert torch.Generator().device.type == "cpu"


def test_an_added_number_is_not_rounded_first():
    t = randn(100, dtype=BF16)
    wide = t.float()
    assert torch.equal(t + 0.3, (wide + 0.3).to(BF16))
    assert torch.equal(0.3 - t, (0.3 - wide).to(BF16))
    assert torch.equal(t.clone().add_(t, alpha=0.3), wide.add(wide, alpha=0.3).to(BF16))
    assert (t + 0.3).is_cuda


@pytest.mark.parametrize("dtype", [HALF, BF16])
@pytest.mark.parametrize("op", [torch._softmax, torch._log_softmax])
@pytest.mark.parametrize("to_float", [False, True])
def test_softmax_in_both_directions(op, dtype, to_float):
    narrow = randn(3, 50, dtype=dtype).requires_grad_()
    wide = narrow.detach().float().requires_grad_()
    got, exact = op(narrow, 1, to_float), op(wide, 1, False)
    assert torch.equal(got, exact if to_float else exact.to(dtype))
    (got[0, 0] + exact[0, 0]).backward()
    torch.testing.assert_close(narrow.grad, wide.grad.to(dtype), rtol=0.05, atol=0.01)


@pytest.mark.skipif(not hasattr(functional, "scaled_mm"), reason="torch is too old")
@pytest.mark.parametrize("rows", [1, 128])
def test_fp8_products_scaled_by_block(rows):
    a, b = (randn(256, 384, dtype=torch.float8_e4m3fn) for _ in range(2))
    scale_a, scale_b = randn(256, 3), randn(256 // rows, 3)
    exact_a = a.float() * scale_a.repeat_interleave(128, 1)
    exact_b = b.float() * scale_b.repeat_interleave(128, 1).repeat_interleave(rows, 0)
    if rows > 1:  # cuBLAS wants these transposed, and padded to four along K
        scale_b = functional.pad(scale_b, (0, 1)).T
    recipes = functional.ScalingType
    recipe_b = getattr(recipes, f"BlockWise{rows}x128")
    got = functional.scaled_mm(
        a, b.T, scale_a, recipes.BlockWise1x128, scale_b, recipe_b, output_dtype=FP32
    )
    torch.testing.assert_close(got, exact_a @ exact_b.T, rtol=1e-4, atol=1e-3)


def test_tanh_gelu_agrees_to_the_bit_with_the_usual_kernel():
    narrow = torch.linspace(-6, 6, 4000, device="cuda").to(BF16).requires_grad_()
    got = functional.gelu(narrow, approximate="tanh")
    got.sum().backward()
    x, beta = narrow.detach().float(), 0.7978845608028654
    tanh = (beta * (x + 0.044715 * x**3)).double().tanh().float()
    slope = 0.5 * (1 + tanh) + 0.5 * x * (1 - tanh**2) * (beta * (1 + 0.134145 * x * x))
    assert torch.equal(got, (0.5 * x * (1 + tanh)).to(BF16))
    assert torch.equal(narrow.grad, slope.to(BF16))
    torch.testing.assert_close(got, functional.gelu(x, approximate="tanh").to(BF16))


@pytest.fixture
def tf32():
    torch.backends.cuda.matmul.allow_tf32 = True
    yield
    torch.backends.cuda.matmul.allow_tf32 = False


def test_products_round_to_tf32_where_that_is_allowed(tf32):
    x, eye = torch.full((8, 8), 1024.75, device="cuda"), torch.eye(8, device="cuda")
    x[7] = float("nan")
    for rounded in (x @ eye, x[None] @ eye[None], functional.linear(x, eye, eye[0] * 0)):
        assert rounded.flatten()[[0, -1]].nan_to_num().tolist() == [1025, 0]
    for exact in (x.cpu() @ eye.cpu(), x.double() @ eye.double(), x[:1] @ eye, x @ eye[0]):
        assert exact.flatten()[0] == 1024.75
    (eye.requires_grad_() @ x[:7].T).sum().backward()
    assert eye.grad[0, 0] == 7 * 1025
    torch.backends.cuda.matmul.allow_tf32 = False
    assert (x @ eye)[0, 0] == 1024.75


def test_a_tie_goes_to_the_even_tf32(tf32):
    x = torch.tensor([1024.5, 1025.5, -1024.5, -1025.5], device="cuda").repeat(128, 32)
    assert (x @ torch.eye(128, device="cuda"))[0, :4].tolist() == [1024, 1026, -1024, -1026]


def test_division_by_a_number_is_a_product_with_its_reciprocal():
    x = torch.full((2,), 41.0, device="cuda")
    in_place = x.clone()
    in_place /= 41
    for quotient in (x / 41, torch.div(x, 41.0), x.clone().div_(41), in_place):
        assert (quotient.device.type, quotient[0].item()) == ("cuda", 1 - 2.0**-24)
    for quotient in (x / x, x.cpu() / 41, x.div(41, rounding_mode="floor")):
        assert quotient[0] == 1
    for dtype in (HALF, BF16):
        narrow = randn(1000, dtype=dtype)
        assert torch.equal(narrow / 0.3, (narrow.float() / 0.3).to(dtype))
    assert (x / 0).isinf().all()
