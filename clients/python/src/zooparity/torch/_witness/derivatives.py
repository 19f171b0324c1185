"""The adjoint test: whether a node of autograd returned the derivative of its forward pass.

For a direction v, <dx, v> must equal <dy, J v>. J v comes from finite differences of each recorded
operator in fp64, at that operator's own recorded inputs. So no code of the user's runs again, and
each branch is the one that the step took.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from zooparity.torch._capture.events import FOREIGN, Event, Node, flattened, operands_in
from zooparity.torch._capture.versions import Operand
from zooparity.torch._kernels.registry import REGISTERED
from zooparity.torch._witness.calls import (
    FP32_UNIT,
    Invocation,
    NoWitnessError,
    on_slow_paths,
    unit_of,
    widened,
)
from zooparity.torch._witness.nudges import NUDGE_UNITS
from zooparity.torch._witness.references.base import REFERENCES
from zooparity.torch._witness.references.indexing import writes_a_position_twice
from zooparity.torch._witness.testimony import Testimony

METHOD = "finite differences of the forward pass in fp64"

_DIRECTIONS = 4
# Each input moves by about this share of its size.
_STEP = 2.0**-24
# The slopes ahead and behind differ by more than this share only at a corner.
_CORNER = 2.0**-14


class _Tangents:
    """How each storage changes along some directions. A tangent has one row for each."""

    def __init__(self) -> None:
        self._flat: dict[Any, Tensor] = {}

    def has(self, operand: Any) -> bool:
        return _is_real(operand) and operand.version.storage in self._flat

    def read(self, operand: Operand) -> Tensor:
        """A view, which a later `write` changes."""
        flat = self._flat[operand.version.storage]
        shape, strides = (len(flat), *operand.shape), (flat.stride(0), *operand.strides)
        return flat.as_strided(shape, strides, operand.offset)

    def write(self, operand: Operand, rows: Tensor | float) -> None:
        if isinstance(rows, Tensor) and not self.has(operand):
            length = operand.version.nbytes // operand.dtype.itemsize
            self._flat[operand.version.storage] = torch.zeros(len(rows), length)
        if self.has(operand) and 0 in operand.strides:
            self._flat[operand.version.storage][:, _positions(operand)] = rows
        elif self.has(operand):
            self.read(operand)[...] = rows


def _is_real(operand: Any) -> bool:
    return (
        isinstance(operand, Operand) and operand.dtype.is_floating_point and 0 not in operand.shape
    )


def _positions(operand: Operand) -> Tensor:
    positions = torch.tensor(operand.offset)
    for length, stride in zip(operand.shape, operand.strides, strict=True):
        positions = positions[..., None] + torch.arange(length) * stride
    return positions


def testify_to_derivative(node: Node, factor_unit: float) -> list[Testimony]:
    """One for each input that has a gradient. Raises NoWitnessError."""
    if node.unseen_because:
        raise NoWitnessError(node.unseen_because)
    tape = [each for each in node.tape if each.results]
    if any(each.name == FOREIGN and each.results[0].version.differs for each in tape):
        raise NoWitnessError("its forward pass runs code that the recorder cannot see")
    tape = [each for each in tape if each.name != FOREIGN]
    operands = [*operands_in([[each.arguments, each.results] for each in tape]), *node.inputs]
    if any(isinstance(each, Operand) and each.dtype.is_complex for each in operands):
        raise NoWitnessError("a gradient of complex numbers is not tested")
    if not all(map(_is_real, node.inputs)):
        raise NoWitnessError("it has a sparse, nested or quantised tensor, or one of a subclass")
    if not node.is_custom and writes_a_position_twice(Invocation.of(tape[0])):
        return []
    # At a pole there is no derivative.
    if not node.is_custom and not all(each.tensor().isfinite().all() for each in node.outputs):
        return []
    operands += operands_in([each.results for each in node.backward])
    unit = max(FP32_UNIT, factor_unit, *(unit_of(each.dtype) for each in operands))
    with on_slow_paths(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if not node.is_custom and (exact := _gradients_in_fp64(node)) is not None:
            return list(_testimonies(node, exact, tape, FP32_UNIT))
        return list(_testimonies(node, [*map(_values_of, node.input_gradients)], tape, unit))


def _values_of(operand: Operand | None) -> Tensor | None:
    return operand and widened(operand.tensor())


def _gradients_in_fp64(node: Node) -> list[Tensor | None] | None:
    """By PyTorch's formula, on the same kind of device. None if it cannot be run so.

    A formula may magnify the rounding of the forward pass, and each of its operators is audited.
    """
    [event] = node.tape
    if event.operator is None or event.operator.draws(event.arguments):
        return None
    call = Invocation.of(event)
    leaves = {id(x): widened(x.tensor()).to(call.device_name).requires_grad_() for x in node.inputs}

    def placed(operand: Any, value: Any) -> Any:
        is_tensor = isinstance(value, Tensor)
        return leaves.get(id(operand), value.to(call.device_name) if is_tensor else value)

    try:
        with torch.enable_grad():
            results = call.changed(**tree_map(placed, event.arguments, call.arguments)).run()
            outputs = dict(zip(map(id, flattened(event.results)), results, strict=False))
            found = torch.autograd.grad(
                [outputs[id(each)] for each in node.outputs],
                [leaves[id(each)] for each in node.inputs],
                [widened(each.tensor()).to(call.device_name) for each in node.output_gradients],
                materialize_grads=True,
            )
    except (RuntimeError, KeyError, NoWitnessError):
        return None
    # Autograd gives a tensor that is passed twice its whole gradient in both places.
    firsts = [node.inputs.index(each) == place for place, each in enumerate(node.inputs)]
    return [each.cpu() if is_first else None for each, is_first in zip(found, firsts, strict=True)]


def _testimonies(
    node: Node, gradients: list[Tensor | None], tape: list[Event], unit: float
) -> Iterator[Testimony]:
    generator = torch.Generator().manual_seed(0)
    for index, x in enumerate(node.inputs):
        # A tensor that is passed twice moves in both places.
        twins = [
            i for i, each in enumerate(node.inputs) if each.version.storage == x.version.storage
        ]
        if twins[0] != index:
            continue
        tangents = _Tangents()
        for each in (node.inputs[i] for i in twins):
            size = widened(each.tensor()).abs().nan_to_num(0, 0)
            moves = size * torch.randn(
                _DIRECTIONS, *each.shape, generator=generator, dtype=torch.float32
            )
            # The first rows follow a step ahead, and the others a step behind.
            tangents.write(each, torch.cat([moves, moves]))
        claimed = _terms(tangents, [(node.inputs[i], gradients[i]) for i in twins])
        for event in tape:
            _propagate(event, tangents)
        pairs = [*zip(node.outputs, node.output_gradients, strict=True)]
        found = _terms(tangents, [(y, _values_of(dy)) for y, dy in pairs])
        if not (claimed.isfinite().all() and found.isfinite().all()):
            continue
        ahead, behind = found.sum(1).chunk(2)
        # Terms may cancel inside either pass, and are then about as large as the outputs.
        sizes = [
            (widened(y.tensor()) * widened(dy.tensor())).nan_to_num(0, 0, 0) for y, dy in pairs
        ]
        scale = max(claimed.norm(dim=1).max(), found.norm(dim=1).max(), *map(torch.norm, sizes))
        corner = (ahead - behind).abs()
        if not node.is_custom and corner.max() > _CORNER * scale:
            continue
        yield Testimony(
            None,
            (ahead + behind) / 2,
            NUDGE_UNITS * (unit * scale + corner.max() / 4).expand(_DIRECTIONS),
            claimed.sum(1)[:_DIRECTIONS],
            f"slope{index or ''}",
            method=METHOD,
            unit=unit,
            facts={"reach": float(scale), "may_be_deliberate": node.is_custom},
        )


def _terms(tangents: _Tangents, pairs: list[tuple[Operand, Tensor | None]]) -> Tensor:
    """For each row: the products of the tensors' tangents and their gradients."""
    products = [torch.zeros(2 * _DIRECTIONS, 1)]
    for tensor, gradient in pairs:
        if gradient is not None and tangents.has(tensor):
            rows = tangents.read(tensor)
            # A gradient may come before the sum over the axes that its tensor was broadcast along.
            whole = gradient.sum_to_size(tensor.shape)
            products.append((rows * whole).reshape(len(rows), -1))
    return torch.cat(products, 1)


def _propagate(event: Event, tangents: _Tangents) -> None:
    results = flattened(event.results)
    moving = {id(each): each for each in operands_in(event.arguments) if tangents.has(each)}
    if not moving or not any(map(_is_real, results)):
        for result in filter(_is_real, results):
            tangents.write(result, 0.0)
        return
    if event.name == "_local_scalar_dense":
        raise NoWitnessError("its forward pass computes with a number outside PyTorch")
    call, rows = Invocation.of(event), {key: tangents.read(each) for key, each in moving.items()}
    at_rest = _evaluate(call, event)
    slopes: list[list[Tensor]] = [[] for _ in results]
    for row in range(2 * _DIRECTIONS):
        step = _STEP if row < _DIRECTIONS else -_STEP

        def moved(operand: Any, value: Any, row: int = row, step: float = step) -> Any:
            return value + step * rows[id(operand)][row] if id(operand) in rows else value

        values = _evaluate(call.changed(**tree_map(moved, event.arguments, call.arguments)), event)
        for result, value, rest, found in zip(results, values, at_rest, slopes, strict=False):
            if _is_real(result) and value is not None and value.numel() == prod(result.shape):
                found.append(((value - rest) / step).nan_to_num(0, 0, 0).reshape(result.shape))
    for result, found in zip(results, slopes, strict=True):
        if _is_real(result):
            tangents.write(result, torch.stack(found) if found else 0.0)


def _evaluate(call: Invocation, event: Event) -> list[Any]:
    """By the operator itself, if that can be: the gradient must fit what the forward pass does."""
    is_random = event.operator is not None and event.operator.draws(event.arguments)
    if not is_random and call.name != "copy" and call.name not in REGISTERED:
        try:
            return call.run()
        except (RuntimeError, KeyError, NoWitnessError):
            pass
    if call.name in REFERENCES:
        try:
            return flattened(REFERENCES[call.name].compute(call))
        except (RuntimeError, AttributeError):
            pass
    raise NoWitnessError(f"{call.name} in its forward pass has no form for fp64 on the CPU")
