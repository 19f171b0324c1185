"""CTC, binary cross entropy, the multi-label margin loss and pairwise distances, by definition."""

from __future__ import annotations

from itertools import takewhile
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from zooparity.torch._witness.calls import Invocation
from zooparity.torch._witness.references.base import gradients, insist, reference, tensor_of

# The logarithm of a probability of zero. An infinity would make the gradient NaN.
_IMPOSSIBLE = -1e30
# Binary cross entropy clamps its logarithms to this.
_LEAST_LOGARITHM = -100
# PyTorch's numbers for a reduction.
_NONE, _MEAN = 0, 1


def _ctc_losses(call: Invocation, log_probs: Tensor) -> Tensor:
    """Sums the alignments by their last step and label, with a blank around each label."""
    steps, counts = (torch.as_tensor(each) for each in (call.input_lengths, call.target_lengths))
    insist(steps.min() > 0)
    rows = call.targets if call.targets.ndim == 2 else call.targets.split(counts.tolist())
    labels = torch.full((len(counts), 2 * int(counts.max()) + 1), call.blank)
    for sample, count in enumerate(counts.tolist()):
        labels[sample, 1 : 2 * count : 2] = rows[sample][:count]
    may_skip = labels != functional.pad(labels, (2, 0), value=call.blank)[:, :-2]
    emitted = log_probs.clamp(min=_IMPOSSIBLE).gather(2, labels.expand(len(log_probs), -1, -1))
    sums = emitted[0].where(torch.arange(labels.shape[1]) < 2, _IMPOSSIBLE)
    for step in range(1, int(steps.max())):
        padded = functional.pad(sums, (2, 0), value=_IMPOSSIBLE)
        ways = torch.stack([sums, padded[:, 1:-1], padded[:, :-2].where(may_skip, _IMPOSSIBLE)])
        sums = (ways.logsumexp(0) + emitted[step]).where(step < steps[:, None], sums)
    ends = 2 * counts[:, None] + torch.arange(2)
    losses = -functional.pad(sums, (1, 0), value=_IMPOSSIBLE).gather(1, ends).logsumexp(1)
    return losses.where(losses < -_IMPOSSIBLE / 2, torch.inf)


@reference("_ctc_loss")
def _ctc_loss(call: Invocation) -> Tensor:
    return _ctc_losses(call, call.log_probs)


@reference("_ctc_loss_backward")
def _ctc_loss_backward(call: Invocation) -> Tensor:
    """By design it adds the probabilities, as the gradient of a log-softmax before it would."""
    is_possible = call.neg_log_likelihood.isfinite()
    insist(call.zero_infinity or is_possible.all())
    [slopes] = gradients(lambda x: _ctc_losses(call, x), [call.log_probs], call.grad)
    counts = torch.arange(len(call.log_probs))[:, None] < torch.as_tensor(call.input_lengths)
    whole: Tensor = slopes + call.log_probs.exp() * call.grad[:, None]
    return whole.where((counts & is_possible)[..., None], 0)


@reference("_cudnn_ctc_loss")
def _cudnn_ctc_loss(call: Invocation) -> list[Any]:
    """cuDNN applies a softmax of its own, and returns the gradient with the loss."""

    def losses(x: Tensor) -> Tensor:
        return _ctc_losses(call, x.log_softmax(2))

    values = losses(call.log_probs)
    insist(values.isfinite().all())
    return [values, *gradients(losses, [call.log_probs], torch.ones_like(values))]


@reference("multilabel_margin_loss_forward")
def _multilabel_margin_loss(call: Invocation) -> Tensor:
    """PyTorch's decomposition does not stop at a negative target."""
    losses = []
    for x, targets in zip(*torch.atleast_2d(call.self, call.target), strict=True):
        chosen = [*takewhile(lambda each: each >= 0, targets.tolist())]
        others = [each for each in range(len(x)) if each not in chosen]
        losses.append((1 - x[chosen][:, None] + x[others]).clamp(min=0).sum() / len(x))
    if call.reduction == _NONE:
        return torch.stack(losses)
    return torch.stack(losses).sum() / (len(losses) if call.reduction == _MEAN else 1)


@reference("binary_cross_entropy", keeps_inputs=True, has_stages=True)
def _binary_cross_entropy(call: Invocation) -> Tensor:
    """Both terms have one sign, so a kernel's roundings count as those of the whole loss."""
    x, target = call.self.numpy(), call.target.numpy().reshape(call.self.shape)
    with np.errstate(all="ignore"):
        hit, miss = (np.maximum(each, _LEAST_LOGARITHM) for each in (np.log(x), np.log1p(-x)))
    losses: Tensor = tensor_of((target - 1) * miss - target * hit) * call.get("weight", 1)
    if call.reduction == _NONE:
        return losses
    return tensor_of((np.mean if call.reduction == _MEAN else np.sum)(losses.numpy()))


@reference("_cdist_forward")
def _distances(call: Invocation) -> Tensor:
    return torch.linalg.vector_norm(call.x1[..., None, :] - call.x2[..., None, :, :], call.p, -1)


@reference("_pdist_forward")
def _pairwise_distances(call: Invocation) -> Tensor:
    first, second = torch.triu_indices(len(call.self), len(call.self), 1)
    return torch.linalg.vector_norm(call.self[first] - call.self[second], call.p, -1)


@reference("_cdist_backward")
def _largest_difference_backward(call: Invocation) -> Tensor:
    """The kernel finds the largest difference by equality, which holds only in its own type."""
    insist(call.p == torch.inf)
    slopes = _slopes_of_largest(call.given["x1"], call.given["x2"])
    return (slopes * _given_gradient(call)[..., None]).sum(-2)


@reference("_pdist_backward")
def _largest_pairwise_difference_backward(call: Invocation) -> Tensor:
    insist(call.p == torch.inf)
    x, (first, second) = call.given["self"], torch.triu_indices(len(call.self), len(call.self), 1)
    terms = _slopes_of_largest(x, x)[first, second] * _given_gradient(call)[:, None]
    return torch.zeros_like(call.self).index_add(0, first, terms).index_add(0, second, -terms)


def _given_gradient(call: Invocation) -> Tensor:
    """Releases of PyTorch differ on its name."""
    return call.get("grad", call.get("grad_output"))


def _slopes_of_largest(a: Tensor, b: Tensor) -> Tensor:
    """For each pair of rows. NumPy subtracts them, so that no noise is added."""
    differences = a.numpy()[..., None, :] - b.numpy()[..., None, :, :]
    sizes = np.abs(differences)
    return tensor_of(np.sign(differences) * (sizes == sizes.max(-1, keepdims=True))).double()
