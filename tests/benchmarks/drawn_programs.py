"""Draws small PyTorch programs as text. Each line is tried eagerly, and kept only if it runs."""

import math
import random
import re
import warnings

import torch

# In a line, {x} is the operand, {y} another that broadcasts with it, and {same} one of its shape.
# {d} and {e} are axes of {x}, {n} is the length of {d}, {k} is at most {n}, and {i} is below it.
# {s} is a small count, and {c} a constant. {new(...)}, {index(...)} and {mask} are new inputs.
KINDS = {
    "elementwise": """
        {x}.<sin|cos|tanh|sigmoid|relu|abs|neg|erf|atan|square|sign|asinh|erfc|sinc>()
        {x}.clamp(-4, 4).<exp|expm1|exp2|sinh|cosh|i0>()
        ({x}.abs() + 0.5).<log|log1p|log2|sqrt|rsqrt|reciprocal|lgamma|digamma>()
        F.<gelu|silu|mish|elu|selu|celu|softplus|hardswish|hardsigmoid|hardtanh|logsigmoid>({x})
        F.<leaky_relu|softshrink|hardshrink|softsign|tanhshrink|relu6|glu>({x})
        F.gelu({x}, approximate="tanh")
        {x} <+|-|*> {y}
        {x} <+|-|*|/> {c}
        {x} / ({y}.abs() + 1)
        torch.<maximum|minimum|fmax|fmin|atan2|hypot|logaddexp|copysign>({x}, {y})
        torch.<add|sub|rsub>({x}, {y}, alpha={s})
        torch.<addcmul|lerp>({x}, {y}, {same})
        torch.where({x} <gt|le> {y}, {x}, <{y}|{c}>)
        {x}.masked_fill({mask}, {c})
        {x}.clamp(<min=-0.5|max={c}|min={y}|-1, 1>)
        {x}.<floor|ceil|round|trunc|frac>()
        torch.<remainder|fmod>({x}, {c})
        {x} ** <2|3|0|1>
        ({x}.abs() + 0.5) ** <0.5|-1|-2|1.5|{y}.clamp(-2, 2)>
        {x}.<tril|triu>(<0|1|-1|2>)
    """,
    "view": """
        {x}.transpose({d}, {e})
        {x}.<flatten()|flatten({d})|unsqueeze({d})|squeeze()|contiguous()|clone()|detach()>
        {x}.reshape(<-1, {n}|{n}, -1|{s}, -1|-1, 1, {n}>)
        {x}.narrow({d}, {i}, <1|{n} - {i}>)
        {x}.select({d}, <{i}|-1>)
        {x}[<::2|1:|:-1|..., 1::2|..., ::3|:, 1:|..., -{s}:|None|..., :{k}>]
        {x}.unsqueeze({d}).expand({s}, *[-1] * ({x}.ndim + 1))
        {x}.unfold({d}, {k}, {s})
        {x}.diagonal(<0|1|-1>, {d}, {e})
        {x}.<chunk|split|tensor_split>({s}, {d})[<0|-1>]
        {x}.<flip({d})|roll({i}, {d})|roll(-{s})|rot90({s}, [{d}, {e}])|movedim({d}, {e})>
        {x}.<repeat_interleave({s}, {d})|tile({s})|diag_embed()>
        torch.<cat|stack>([{x}, {same}<|, {x}>], {d})
        F.<pixel_shuffle|pixel_unshuffle|channel_shuffle>({x}, 2)
    """,
    "in place": """
        {x}.<add_|mul_|sub_|copy_>(<{y}|{same}>)
        {x}.<relu_()|neg_()|mul_({s})|clamp_(-1, 1)|tril_()|cumsum_({d})|sigmoid_()>
        {x}.select({d}, {i}).<zero_()|fill_({s})|mul_({s})|add_({same}.sum({d}))>
        {x}.narrow({d}, 0, {k}).<add_|copy_>({same}.narrow({d}, {n} - {k}, {k}).clone())
        {x}[<::2|1:|..., 1::2|..., :1>].<add_({s})|zero_()|neg_()>
        {x}.<copy_|add_>({x}.<flip({d})|roll(1, {d})|transpose({d}, {e}).clone()>)
        {x}.diagonal(0, {d}, {e}).<fill_({s})|mul_({s})>
        {x}.masked_fill_({mask}, {s})
        {x}.index_add_({d}, {index(n, n)}, {same}.clone())
        {x}.index_fill_({d}, {index(n, 2)}, {s})
        {x}.scatter_add_({d}, {index(n, *shape)}, {same}.clone())
        torch._foreach_<add|mul>_([{x}, {y}], {s})
    """,
    "reduction": """
        {x}.<sum|mean|amax|amin|logsumexp|nansum|nanmean>({d}<|, keepdim=True>)
        {x}.<sum|mean|amax|var|std>(({d}, {e})<|, keepdim=True>)
        {x}.<sum|mean|max|min|argmax|norm|count_nonzero>()
        {x}.<var|std>({d}, correction=<0|1>, keepdim=True)
        {x}.<max|min|cummax|cummin|median>({d})[<0|1>]
        {x}.<argmax|argmin|cumsum|logcumsumexp|softmax|log_softmax|any|all>({d})
        {x}.clamp(-2, 2).<prod|cumprod>({d})
        {x}.sort(dim={d}, stable=True, descending=<True|False>)[<0|1>]
        {x}.<topk|kthvalue>({k}, {d})[0]
        torch.linalg.vector_norm({x}, <1|2|3|torch.inf>, {d})
        {x} - {x}.<mean|amax|sum>({d}, keepdim=True)
        {x}.diff(dim={d})
    """,
    "index": """
        {x}.index_select({d}, {index(n, 5)})
        {x}.gather({d}, {index(n, *shape)})
        {x}[{index(shape[0], 2, 3)}<| - {x}.shape[0]>]
        {x}[..., {index(shape[-1], 4)}]
        {x}.scatter_add({d}, {index(n, *shape)}, {same})
        {x}.scatter({d}, {index(n, *shape)}, {s})
        {x}.scatter_reduce({d}, {index(n, *shape)}, {same}, "<sum|amax|amin|mean>"<|, include_self=False>)
        {x}.index_add({d}, {index(n, n)}, {same}<|, alpha=2>)
        {x}.index_copy({d}, {order}, {same})
        {x}.index_put(({index(shape[0], shape[0])},), {same}, accumulate=True)
        {x}.select_scatter({same}.sum({d}), {d}, {i})
        {x}.slice_scatter({same}.narrow({d}, 0, ({n} + 1) // 2), {d}, step=2)
        {x}.take_along_dim({same}.argmax({d}, keepdim=True), {d})
        F.embedding({index(shape[0], 3, 4)}, {x}<|, padding_idx=0>)
        F.one_hot({index(n, 4)}, {n})
        torch.bucketize({x}, torch.arange(-2, 3), right=<True|False>)
    """,
    "window": """
        F.pad({x}, (<1, 2|0, 3|2, 0, 1, 1|-1, 2|1, -1, -1, 2>), value={s})
        F.pad({x}, (<1, 2|2, 0, 1, 1|1, 1, 1, 1|-1, 2>), mode="<reflect|replicate|circular>")
        F.<max|avg>_pool<1|2|2|3>d({x}, <2|3>, <1|2|3>, <0|1>, ceil_mode=<True|False>)
        F.avg_pool2d({x}, (3, 2), <1|2>, 1, <True|False>, <count_include_pad=False|divisor_override=3>)
        F.max_pool2d({x}, 2, <1|2>, dilation=<1|2>, return_indices=True)[<0|1>]
        F.adaptive_<avg|max>_pool<1|2>d({x}, <1|2|3|5>)
        F.interpolate({x}, <size={s} + 4|scale_factor=2|scale_factor=1.5|scale_factor=0.7>, mode="<nearest|nearest-exact|area>")
        F.interpolate({x}, <size={s} + 4|scale_factor=1.5>, mode="<linear|bilinear|bicubic>", align_corners=<True|False>)
        F.unfold({x}, 2, padding=<0|1>, stride=<1|2>)
        F.conv2d({x}, {new(4, shape[-3], 3, 2)}, {new(4)}, <1|2>, <0|1>)
        F.conv1d({x}, {new(shape[-2], 1, 3)}, padding=1, groups={x}.shape[-2])
        F.conv_transpose2d({x}, {new(shape[-3], 2, 2, 3)}, stride=<1|2>)
    """,
    "cast": """
        {x}.<float|float|double|bfloat16|half>()
        {x}.<bfloat16|half>().to({x}.dtype)
        ({x}.clamp(-9, 9) * 3).to(torch.<int64|int32|int16|int8>)
        {x}.abs().clamp(max=200).to(torch.uint8)
        {x} <gt|le|==|!=> <{y}|0>
        {x}.sum({d}, dtype=torch.<float32|float64>)
        {x} + torch.<arange({x}.shape[-1])|linspace(-1, 2, {x}.shape[-1])|full((), {c})>
    """,
    "whole": """
        {x} <//|%> <3|-3|7|({y}.abs() + 1)>
        torch.div({x}, <3|-2|({y}.abs() + 1)>, rounding_mode="<trunc|floor>")
        {x} <&|^|or> <{y}|5>
        {x} <shl|shr> {s}
        ~{x}
        {x} * <37|-5|{x}|{y}> + {s}
        torch.<gcd|logical_xor|logical_and|minimum>({x}, {y})
        {x}.<abs()|neg()|sign()|float()|long()|cumsum({d})|sum({d})>
        {x} / {s}
    """,
    "norm": """
        F.layer_norm({x}, {x}.shape[-1:]<|, {new(shape[-1])}, {new(shape[-1])}>)
        F.rms_norm({x}, {x}.shape[-<1|2>:], eps=1e-5)
        F.group_norm({x}, <1|2|3><|, {new(shape[1])}>)
        F.batch_norm({x}, None, None, {new(shape[1])}, {new(shape[1])}, training=True)
        F.batch_norm({x}, {new(shape[1])}.detach(), {new(shape[1])}.detach().abs() + 0.5)
        F.<instance_norm({x})|normalize({x}, dim={d})|local_response_norm({x}, 2)>
        F.<mse_loss|smooth_l1_loss|l1_loss|huber_loss|cosine_similarity>({x}, {same})
        F.cross_entropy({x}, {index(shape[1], shape[0], *shape[2:])}<|, label_smoothing=0.1|, ignore_index=0>)
        F.binary_cross_entropy_with_logits({x}, {same}.sigmoid(), reduction="none")
    """,
    "product": """
        F.linear({x}, {new(5, shape[-1])}<|, {new(5)}>)
        {x} @ <{same}.mT|{new(shape[-1], 1)}|{new(shape[-1])}|{new(shape[-1], 8)}>
        torch.addmm({new(3)}, {x}, {new(shape[-1], 3)}, beta=<0|0.5|1>, alpha=<1|2>)
        ({x} @ {same}.mT <*|/> <2.0|8.0|0.5>).softmax(<-1|-1|-2>) @ {same}
        ({x} @ {same}.mT / 3.0 + {new(shape[-2], shape[-2])}).softmax(-1) @ {x}
        F.scaled_dot_product_attention({x}, {same}, {same}<|, is_causal=True|, scale=0.3>)
    """,
    "random": """
        F.dropout({x}, <0.1|0.5>)
        {x} <+|*> torch.<rand|randn>_like({x})
    """,
}
WEIGHTS = {"elementwise": 5, "view": 5, "in place": 3, "reduction": 3, "index": 3, "window": 3}
WEIGHTS |= {"cast": 2, "whole": 0, "norm": 1.5, "product": 1.5, "random": 0.3}
# These stand for the signs that mark a choice in a line.
SIGNS = {"gt": ">", "le": "<=", "or": "|", "shl": "<<", "shr": ">>"}
LENGTHS = [1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 16, 17, 33]
TYPES = {"float32": 10, "bfloat16": 2, "float16": 2, "float64": 2, "int64": 1, "int32": 1}
TYPES |= {"int8": 0.4, "uint8": 0.4}
MOST_ELEMENTS = 20_000

HEADER = "import torch\nimport torch.nn.functional as F\n"


def drawn(seed):
    """The text of a module with `inputs()`, `program` and `DYNAMIC`."""
    with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
        warnings.simplefilter("ignore")
        return Draft(seed).finished()


def loaded(text):
    module = {}
    exec(compile(text, "drawn_program", "exec"), module)
    return module


def results_of(program, inputs):
    """The outputs, the inputs afterwards, and their gradients."""
    outputs = program(*inputs)
    roots = [each for each in outputs if each.requires_grad]
    generator = torch.Generator().manual_seed(0)
    seeds = [torch.randn(x.shape, generator=generator).bfloat16().to(x.dtype) for x in roots]
    if roots:
        torch.autograd.backward(roots, seeds)
    results = {f"output {place}": each for place, each in enumerate(outputs)}
    for place, each in enumerate(inputs):
        results[f"input {place}"] = each
        if each.requires_grad:
            results[f"gradient {place}"] = (
                torch.zeros_like(each) if each.grad is None else each.grad
            )
    return results


class Draft:
    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.has_gradients = self.random.random() < 0.45
        self.inputs, self.lines, self.values = [], [], {}

    def finished(self):
        choose = self.random.choice
        shape = [choose(LENGTHS) for _ in range(choose([1, 2, 2, 3, 3, 4, 4]))]
        if self.random.random() < 0.1:
            shape[choose([0, -1])] = choose([64, 100, 257, 1030, 4100])
        while math.prod(shape) > MOST_ELEMENTS:
            shape.pop(shape.index(min(shape)))
        self.new(shape, self.random.choices([*TYPES], [*TYPES.values()])[0])
        self.values = self.run()
        wanted = self.random.randint(3, 10)
        for _ in range(200):
            if len(self.lines) < wanted:
                self.try_line()
        return self.text()

    def try_line(self):
        inputs, lines = list(self.inputs), list(self.lines)
        try:
            self.lines.append(self.line())
            self.values = self.run()
        except (RuntimeError, ValueError, IndexError, TypeError, AssertionError, SyntaxError):
            self.inputs, self.lines = inputs, lines

    def line(self):
        choose = self.random.choice
        names = [name for name in self.values if name[0] == "v" or name == "x0"]
        name = names[-1] if self.random.random() < 0.6 else choose(names)
        x = self.values[name]
        weights = WEIGHTS | ({} if x.is_floating_point() else {"whole": 12})
        [kind] = self.random.choices([*weights], [*weights.values()])
        line = choose(KINDS[kind].strip().splitlines()).strip()
        line = re.sub("<(.*?)>", lambda found: self.pick(found[1]), line)
        axis = self.random.randrange(max(x.ndim, 1))
        length = x.shape[axis] if x.ndim else 1
        fields = {"x": name, "d": axis, "e": self.random.randrange(max(x.ndim, 1)), "n": length}
        fields |= {"k": self.random.randint(1, length), "i": self.random.randrange(length)}
        fields |= {"s": choose([1, 2, 2, 3]), "c": choose([0.5, -1.5, 2, 3, 0.1, -1, 7.25])}
        dtype = str(x.dtype).removeprefix("torch.")
        makers = {
            "shape": x.shape,
            "n": length,
            "new": lambda *shape: self.new(shape, dtype),
            "index": lambda end, *shape: self.add(f"torch.randint({end}, {shape})"),
        }
        lazy = {
            "y": lambda: self.partner(name, True),
            "same": lambda: self.partner(name, False),
            "mask": lambda: self.add(f"torch.rand({tuple(x.shape[-2:])}) < 0.4"),
            "order": lambda: self.add(f"torch.randperm({length})"),
        }

        def fill(found):
            field = found[1]
            if field in lazy and field not in fields:
                fields[field] = lazy[field]()
            return str(fields[field] if field in fields else eval(field, makers))

        line = re.sub("{(.*?)}", fill, line)
        return line if kind == "in place" else f"v{len(self.lines)} = {line}"

    def pick(self, choices):
        choice = self.random.choice(choices.split("|"))
        return SIGNS.get(choice, choice)

    def partner(self, name, may_broadcast):
        x = self.values[name]
        fitting = [
            other
            for other, y in self.values.items()
            if other != name and y.shape == x.shape and (may_broadcast or y.dtype == x.dtype)
        ]
        if fitting and self.random.random() < 0.6:
            return self.random.choice(fitting)
        shape = list(x.shape)
        if may_broadcast and self.random.random() < 0.5:
            shape = [self.random.choice([1, each]) for each in shape[self.random.randint(0, 1) :]]
        return self.new(shape, str(x.dtype).removeprefix("torch."))

    def new(self, shape, dtype):
        shape, view = list(shape), ""
        layout = self.random.random() if shape else 1
        if layout < 0.12 and len(shape) > 1:
            shape[-2:], view = shape[:-3:-1], ".mT"
        elif layout < 0.2:
            shape[-1], view = 2 * shape[-1], "[..., 1::2]"
        elif layout < 0.3 and len(shape) == 4:
            view = ".contiguous(memory_format=torch.channels_last)"
        if "float" in dtype:
            view += ".requires_grad_()" * (self.has_gradients and self.random.random() < 0.85)
            return self.add(f"torch.randn({tuple(shape)}).to(torch.{dtype}){view}")
        ends = {"bool": "2", "uint8": "200"}.get(dtype, "-40, 40")
        return self.add(f"torch.randint({ends}, {tuple(shape)}, dtype=torch.{dtype}){view}")

    def add(self, source):
        self.inputs.append(source)
        return f"x{len(self.inputs) - 1}"

    def run(self):
        """Raises an error if the last line is of no use."""
        module = loaded(self.text(returned="locals()"))
        values = module["program"](*module["inputs"]())
        if not all(0 < x.numel() <= MOST_ELEMENTS and x.ndim < 6 for x in values.values()):
            raise ValueError
        if not all(each.isfinite().all() for each in values.values()):
            raise ValueError
        if roots := [each.sum() for each in values.values() if each.requires_grad]:
            torch.autograd.backward(roots)
        return values

    def text(self, returned=None):
        if returned is None:
            body = "\n".join(self.lines)
            names = [name for name in self.values if name[0] == "v"]
            is_read = {name: len(re.findall(rf"{name}\b", body)) > 1 for name in names}
            kept = [name for name in names if not is_read[name] or self.random.random() < 0.2]
            returned = f"[{', '.join(kept or names[-1:])}]"
        parameters = ", ".join(f"x{place}" for place in range(len(self.inputs)))
        return "\n".join(
            [
                HEADER,
                f"DYNAMIC = {self.seed % 6 == 0}\n\n",
                f"def inputs():\n    torch.manual_seed({self.seed})\n    return [",
                *(f"        {each}," for each in self.inputs),
                f"    ]\n\n\ndef program({parameters}):",
                *(f"    {each}" for each in self.lines),
                f"    return {returned}\n",
            ]
        )
