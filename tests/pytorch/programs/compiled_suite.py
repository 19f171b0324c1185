"""Tests that set compiled code against eager code, and fail."""

import torch


def doubling(graph, _):
    return lambda *inputs: [2 * each for each in graph(*inputs)]


def chain(x):
    return (x * 1.1 + 0.3).sin() * x


def test_rounding():
    x = torch.randn(64, dtype=torch.bfloat16)
    torch.testing.assert_close(torch.compile(chain)(x), chain(x), rtol=1e-6, atol=1e-6)


def test_wrong_compiler():
    x = torch.randn(64)
    torch.testing.assert_close(torch.compile(chain, backend=doubling)(x), chain(x))
