"""Audits a forward and a backward pass of a function, in the test's own process."""

from contextlib import nullcontext

import torch
from zooparity.torch import audit


def audited(function, *inputs, dtype=None, **keywords):
    with audit(**keywords) as result:
        with torch.autocast(inputs[0].device.type, dtype) if dtype else nullcontext():
            outputs = function(*inputs)
        outputs = outputs if isinstance(outputs, tuple) else [outputs]
        loss = sum(each.float().sin().sum() for each in outputs)
        if loss.requires_grad:
            loss.backward()
    return result.report
