"""Triton kernels, which the fixture `kernels` gives. Only a GPU's tests import it."""

import torch
import triton
import triton.language as tl


@triton.jit
def _softmax(x, y, length, padding, block: tl.constexpr):
    at, inside = tl.program_id(0) * length + tl.arange(0, block), tl.arange(0, block) < length
    row = tl.load(x + at, inside, padding).to(tl.float32)
    powers = tl.exp(row - tl.max(row))
    tl.store(y + at, powers / tl.sum(powers), inside)


@triton.jit
def _softmax_gradient(y, dy, dx, length, block: tl.constexpr):
    at, inside = tl.program_id(0) * length + tl.arange(0, block), tl.arange(0, block) < length
    p, g = tl.load(y + at, inside, 0).to(tl.float32), tl.load(dy + at, inside, 0).to(tl.float32)
    tl.store(dx + at, p * (g - tl.sum(p * g)), inside)


class Softmax(torch.autograd.Function):
    """Any other padding than minus infinity is a slip."""

    @staticmethod
    def forward(ctx, x, padding=-torch.inf):
        x, (rows, length) = x.contiguous(), x.shape
        y = torch.empty_like(x)
        _softmax[(rows,)](x, y, length, padding, triton.next_power_of_2(length))
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, dy):
        [y], (rows, length) = ctx.saved_tensors, dy.shape
        dx = torch.empty_like(y)
        _softmax_gradient[(rows,)](y, dy.contiguous(), dx, length, triton.next_power_of_2(length))
        return dx, None


@triton.jit
def _product(a, b, c, length: tl.constexpr, precision: tl.constexpr):
    at = tl.arange(0, length)[:, None] * length + tl.arange(0, length)[None, :]
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at), input_precision=precision))


def product(a, b, precision="tf32"):
    c = torch.empty_like(a)
    _product[(1,)](a, b, c, len(a), precision)
    return c


@triton.jit
def _exp(x, y, offset):
    tl.store(y + tl.program_id(0), tl.exp(tl.load(x + tl.program_id(0) + offset)))


def astray(x):
    """For one element, it reads far outside any allocation."""
    y = torch.empty_like(x)
    _exp[(len(x),)](x, y, 2**44 if len(x) == 1 else 0)
    return y
