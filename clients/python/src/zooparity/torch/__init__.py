"""Audits a step of a PyTorch module as it really runs, on each of several devices.

report = zooparity.torch.compare(model, images, loss=lambda out: cross_entropy(out, labels))
"""

from zooparity.torch._compare import assert_parity, compare

__all__ = ["assert_parity", "compare"]
