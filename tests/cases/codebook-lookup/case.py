import torch
import triton
import triton.language as tl


@triton.jit
def decode_kernel(
    book_ptr, code_ptr, out_ptr, ROWS: tl.constexpr, LEVELS: tl.constexpr, COLS: tl.constexpr
):
    rows = tl.arange(0, ROWS)[:, None]
    book = tl.load(book_ptr + rows * LEVELS + tl.arange(0, LEVELS)[None, :])
    offs = rows * COLS + tl.arange(0, COLS)[None, :]
    tl.store(out_ptr + offs, tl.gather(book, tl.load(code_ptr + offs), axis=1))


def test_decode():
    torch.manual_seed(0)
    book = torch.randn(2, 8, device="cuda")
    codes = torch.randint(0, 8, (2, 64), device="cuda")
    out = torch.empty(2, 64, device="cuda")
    decode_kernel[(1,)](book, codes, out, ROWS=2, LEVELS=8, COLS=64)
    torch.testing.assert_close(out, book.gather(1, codes))
