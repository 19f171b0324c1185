"""Pooling, upsampling and padding. All but max pooling are a weighted sum along each axis."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, product
from math import floor
from typing import Any, TypeAlias

import numpy as np

from zooparity.torch._rules.base import Call, Operation, fitted, require, rule
from zooparity.trace import Array, Json, window

# For each position of the output: positions of the input, with their weights.
Taps: TypeAlias = list[list[tuple[int, float]]]
# Gives them for one spatial axis, from the lengths of the input and the output.
TapsOf: TypeAlias = Callable[[Call, int, int, int], Taps]


def _on(axis: int, values: Sequence[int]) -> int:
    return values[axis % len(values)]


def _planes(array: Array) -> Array:
    return array if array.ndim == 4 else array[None]


def _max_pool_window(call: Call) -> dict[str, Any]:
    # A dilated window may miss the image altogether.
    require(max(call.dilation) == 1 or max(call.padding) == 0)
    lists = call.kernel_size, call.stride or call.kernel_size, call.padding, call.dilation
    size, stride, padding, dilation = ([_on(0, each), _on(1, each)] for each in lists)
    return {"window": window(size, stride, padding, dilation, call.ceil_mode)}


@rule("max_pool", "max_pool2d_with_indices")
def _max_pool(call: Call) -> Iterator[Operation]:
    """The indices are the kernel's own business. If they are wrong, so is the gradient."""
    outputs = {"output": _planes(call.result)}
    yield Operation("max_pool", [_planes(call.self)], outputs, _max_pool_window(call))


@rule("max_pool", "max_pool2d_with_indices_backward")
def _max_pool_backward(call: Call) -> Iterator[Operation]:
    x, dy, dx = map(_planes, (call.self, call.grad_output, call.result))
    yield Operation("max_pool_backward", [x, dy, dy], {"output": dx}, _max_pool_window(call))


def _table(taps: Taps) -> Json:
    return {
        "ends": list(accumulate(map(len, taps))),
        "sources": [source for row in taps for source, _ in row],
        "weights": [weight for row in taps for _, weight in row],
    }


def _transposed(taps: Taps, length: int) -> Taps:
    result: Taps = [[] for _ in range(length)]
    for position, row in enumerate(taps):
        for source, weight in row:
            result[source].append((position, weight))
    return result


def _applied(all_taps: list[Taps], x: Array) -> Array:
    for taps in all_taps:
        rows = np.moveaxis(x, -len(all_taps), 0)
        x = np.stack([sum((rows[at] * by for at, by in row), 0 * rows[0]) for row in taps], -1)
    return x


def _readings_of_scales(call: Call, lengths: Sequence[int], new: Sequence[int]) -> list[Call]:
    """Kernels differ on whether a scale counts if it leaves the length alone. Either is right."""
    scales = {name: value for name, value in call.arguments.items() if name.startswith("scales")}
    options = [
        [scale, None] if length == new_length and scale not in (None, 1) else [scale]
        for scale, length, new_length in zip(scales.values(), lengths, new, strict=True)
    ]
    return [
        Call(call.arguments | dict(zip(scales, each, strict=True)), call.results, call.types)
        for each in product(*options)
    ]


def _resample(taps_of: TapsOf, axes: int, is_backward: bool, call: Call) -> Iterator[Operation]:
    source, result = fitted(call.grad_output if is_backward else call.self), fitted(call.result)
    x, y = (result, source) if is_backward else (source, result)
    tables: list[Json] = [{}] * (x.ndim - axes)
    lengths = x.shape[-axes:]

    def all_taps(call: Call) -> list[Taps]:
        pairs = enumerate(zip(lengths, y.shape[-axes:], strict=True))
        forward = [taps_of(call, axis, *pair) for axis, pair in pairs]
        return [*map(_transposed, forward, lengths)] if is_backward else forward

    readings = _readings_of_scales(call, lengths, y.shape[-axes:]) if taps_of is _linear else [call]
    choices = [*map(all_taps, readings)]
    if len(choices) > 1:
        choices.sort(key=lambda taps: np.abs(_applied(taps, source) - result).sum())
    tables += map(_table, choices[0])
    attributes: dict[str, Any] = {"axis_tables": tables}
    if taps_of is _linear:
        attributes["weight_error"] = sum(_position_error(call, length) for length in lengths)
    opcode = "resample_backward" if is_backward else "resample"
    # A gradient may add each term to the stored result.
    roundings = max(16, 4 * source.size // result.size)
    yield Operation(opcode, [source], {"output": result}, attributes, narrow_roundings=roundings)


def _average(call: Call, axis: int, length: int, new_length: int) -> Taps:
    size, padding = _on(axis, call.kernel_size), _on(axis, call.padding)
    taps = []
    for position in range(new_length):
        start = position * _on(axis, call.stride or call.kernel_size) - padding
        end = min(start + size, length + padding)
        inside = range(max(start, 0), min(end, length))
        divisor = end - start if call.count_include_pad else len(inside)
        if call.divisor_override is not None:
            divisor = call.divisor_override if axis == 0 else 1
        taps.append([(source, 1 / divisor) for source in inside])
    return taps


def _adaptive_average(call: Call, axis: int, length: int, new_length: int) -> Taps:
    windows = (
        range(position * length // new_length, -(-(position + 1) * length // new_length))
        for position in range(new_length)
    )
    return [[(source, 1 / len(inside)) for source in inside] for inside in windows]


def _step(call: Call, axis: int, length: int, new_length: int) -> float:
    """Between two positions of the output, in positions of the input."""
    scale = [value for name, value in call.arguments.items() if name.startswith("scales")][axis]
    return float(1 / scale if scale else length / new_length)


def _position_error(call: Call, length: int) -> float:
    """A position is a rounded step times an index, less an offset."""
    return 3 * length * float(np.finfo(call.result.dtype).eps) / 2


def _nearest(offset: float, call: Call, axis: int, length: int, new_length: int) -> Taps:
    step = _step(call, axis, length, new_length)
    # The kernels differ on whether a scale counts if it leaves the length alone, or doubles it.
    require(new_length not in (length, 2 * length) or step == length / new_length)
    centres = np.arange(new_length) + offset
    sources = np.floor(centres * step)
    # Where rounding decides, the kernels do not all round alike.
    require((np.floor(centres.astype(np.float32) * np.float32(step)) == sources).all())
    require((np.floor(centres * float(np.float32(step))) == sources).all() or offset == 0)
    return [[(min(int(source), length - 1), 1.0)] for source in sources]


def _linear(call: Call, axis: int, length: int, new_length: int) -> Taps:
    if call.align_corners:
        positions = np.linspace(0, length - 1, new_length)
    else:
        positions = (np.arange(new_length) + 0.5) * _step(call, axis, length, new_length) - 0.5
    # A neighbour of weight 0 is listed if rounding could give it some.
    reach = 1 + _position_error(call, length)
    return [
        [
            (source, max(1 - abs(source - position), 0))
            for source in range(max(floor(position) - 1, 0), min(floor(position) + 3, length))
            if abs(source - position) <= reach
        ]
        for position in np.clip(positions, 0, length - 1).tolist()
    ]


def _padded(mode: Any, call: Call, axis: int, length: int, new_length: int) -> Taps:
    require(min(call.padding) >= 0)
    before = call.padding[len(call.padding) - 2 - 2 * axis]
    sources = np.pad(np.arange(length), (before, new_length - length - before), mode)
    return [[(source, 1.0)] for source in sources.tolist()]


def _enter(family: str, taps_of: TapsOf, *operators: str) -> None:
    for name in operators:
        axes = int(name[-2])
        rule(family, name)(partial(_resample, taps_of, axes, False))
        rule(family, f"{name}_backward")(partial(_resample, taps_of, axes, True))


_enter("average_pool", _average, "avg_pool2d", "avg_pool3d")
_enter("average_pool", _adaptive_average, "_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
_enter("upsample", _linear, "upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d")
_enter("upsample", partial(_nearest, 0), *(f"upsample_nearest{n}d" for n in "123"))
_enter("upsample", partial(_nearest, 0.5), *(f"_upsample_nearest_exact{n}d" for n in "123"))
_enter("pad", partial(_padded, "reflect"), *(f"reflection_pad{n}d" for n in "123"))
_enter("pad", partial(_padded, "edge"), *(f"replication_pad{n}d" for n in "123"))


@rule("embedding", "embedding_dense_backward")
def _embedding_backward(call: Call) -> Iterator[Operation]:
    require(not call.scale_grad_by_freq)
    rows = np.asarray(call.indices).astype(np.int32).ravel()
    # The judge leaves out an index that picks no row.
    picks = np.where(rows == call.padding_idx, np.int32(call.num_weights), rows)
    dy = call.grad_output.reshape(len(rows), -1)
    # The CPU adds each term to the stored row.
    roundings = max(16, int(np.bincount(rows).max()))
    yield Operation(
        "embedding_backward", [picks, dy], {"output": call.result}, narrow_roundings=roundings
    )
