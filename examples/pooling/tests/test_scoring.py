import torch
from kernels.scoring import blend, normalize, softmax


def test_blend():
    x, y = torch.rand(2, 1000, device="cuda")
    torch.testing.assert_close(blend(x, y, 0.25), torch.lerp(x, y, 0.25))


def test_normalize():
    x = torch.randn(16, 100, device="cuda")
    torch.testing.assert_close(normalize(x), torch.nn.functional.normalize(x))


def test_softmax():
    x = torch.randn(16, 100, device="cuda")
    torch.testing.assert_close(softmax(x), x.softmax(1))
