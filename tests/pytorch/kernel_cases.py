"""A kernel that can be given a slip, and what else the tests of people's own kernels share."""

import torch
import zooparity

BF16, F16, FP32 = torch.bfloat16, torch.float16, torch.float32


def drawn(*shape, dtype=FP32, device="cpu"):
    return torch.randn(shape).to(device, dtype).requires_grad_()


def passes(report):
    assert report.verdict == zooparity.VERDICT_PASS, str(report)
    return report


def unseen(like, values):
    """Fills fresh memory past the dispatcher, as a launch does."""
    out = torch.empty(like.shape, dtype=like.dtype)
    with torch._C._DisableTorchDispatch():
        out.copy_(values())
    return out


def rms_norm(x, weight):
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


class RmsNorm(torch.autograd.Function):
    """It computes in fp32 with formulas of its own, and writes its gradient over the incoming."""

    @staticmethod
    def forward(ctx, x, weight, slip=None):
        def scale():
            squares = x.float().square()
            if slip == "tail" and x.shape[-1] > 16:
                squares = squares[..., : x.shape[-1] // 16 * 16]
            return (squares.sum(-1, keepdim=True) / x.shape[-1] + 1e-6) ** -0.5

        rstd = unseen(x[..., :1].float(), scale)
        ctx.slip = slip
        ctx.save_for_backward(x, weight, rstd)
        return unseen(x, lambda: x * rstd * weight * (1.05 if slip == "scale" else 1))

    @staticmethod
    def backward(ctx, dy):
        x, weight, rstd = ctx.saved_tensors
        dy, normed = dy.contiguous(), x * rstd
        terms = (dy * normed).flatten(0, -2)
        dw = sum(terms.to(x.dtype)) if ctx.slip == "stall" else terms.sum(0)
        m = dy.float() * weight
        with torch._C._DisableTorchDispatch():
            dy.copy_(rstd * (m - normed * (m * normed).mean(-1, keepdim=True)))
            dy *= 1.05 if ctx.slip == "gradient" else 1
        return dy, dw.to(weight.dtype), None


def norm_inputs(dtype=FP32):
    return drawn(8, 64, dtype=dtype), drawn(64, dtype=dtype)


def softmax(x):
    return x.float().softmax(-1).to(x.dtype)
