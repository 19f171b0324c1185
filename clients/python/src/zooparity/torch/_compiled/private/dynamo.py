"""All that relies on the private names of Dynamo, the front end of `torch.compile`.

Nothing here changes what is compiled. Importing Dynamo takes seconds, so the hooks wait until the
user's code does that.
"""

from __future__ import annotations

import copy
import importlib.abc
import importlib.machinery
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from inspect import CO_OPTIMIZED, getclosurevars
from operator import attrgetter
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any, TypeVar, cast
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from zooparity.torch._capture import patches
from zooparity.torch._capture.modes import without_modes
from zooparity.torch._capture.sources import users_line
from zooparity.torch._compiled.plans import Origin, Program

_Function = TypeVar("_Function", bound=Callable[..., Any])

_DYNAMO = "torch._dynamo"
_CONFIGS = "torch._dynamo.config", "torch._functorch.config", "torch._inductor.config"
_OF_ZOOPARITY = str(Path(__file__).parents[3])
_LINE = re.compile(r'File "(.*)", line (\d+)')
_PASSES_ON = re.compile(
    r"(eval_frame.py:\w+|module.py:_call_impl|graph.py:_engine_run_backward|optimizer.py:wrapper"
    "|patches.py:pass_on)$"
)

# Each is entered whenever the compiler is at work.
while_compiling: list[Callable[[], AbstractContextManager[Any]]] = []
# Each is told of a call of a graph, and of its arguments.
before_graphs: list[Callable[[Program, Any], None]] = []
_on_import: list[Callable[[], object]] = []
_hook_failures: list[str] = []
_was_observed = threading.Event()
_skips_backends = threading.Event()


def observe() -> bool:
    """From now on, compiled code reports to a recorder.

    Returns whether some had been compiled already. That is dropped, and so is compiled again.
    """
    if _was_observed.is_set():
        return False
    _was_observed.set()
    if _DYNAMO not in sys.modules:
        sys.meta_path.insert(0, _ImportWatcher())
        return False
    _hook()
    frames = sys.modules[f"{_DYNAMO}.convert_frame"]
    codes: list[CodeType | None] = [
        each() for each in frames.input_codes.seen + frames.output_codes.seen
    ]
    for code in filter(None, codes):
        torch._C._dynamo.eval_frame.reset_code(code)
    return bool(codes)


class _ImportWatcher(importlib.abc.MetaPathFinder):
    """Dynamo notes some of PyTorch's functions as it is imported, and must get the real ones."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        spec: Any = name == _DYNAMO and importlib.machinery.PathFinder.find_spec(name, path)
        if not spec:
            return None
        execute = spec.loader.exec_module

        def execute_and_hook(module: Any) -> None:
            with compiling():
                execute(module)
                for each in [_hook, *_on_import]:
                    each()

        spec.loader.exec_module = execute_and_hook
        return spec


def listener() -> Any:
    """The CompiledCode of the recorder that is at work on this thread, or None."""
    modes = reversed(_get_current_dispatch_mode_stack())
    return next((each.compiled for each in modes if hasattr(each, "compiled")), None)


@contextmanager
def compiling() -> Iterator[None]:
    with ExitStack() as stack:
        for enter in [patches.suspended, without_modes, *while_compiling]:
            stack.enter_context(enter())
        yield


def _hook() -> None:
    """A release of PyTorch that breaks this must not break the user's code, nor its eager audit."""
    try:
        _patch_dynamo()
    except (AttributeError, KeyError) as error:
        _hook_failures.append(_cannot_follow(error))


def _cannot_follow(error: Exception) -> str:
    cause = f"{type(error).__name__}: {error}".partition("\n")[0]
    return f"zooparity cannot follow torch.compile in PyTorch {torch.__version__} ({cause})"


def why_unobserved() -> str:
    """Empty unless this process may have compiled code that no recorder hears of."""
    with suppress(AttributeError, KeyError):
        if not sys.modules[f"{_DYNAMO}.utils"].counters["stats"]["unique_graphs"]:
            return ""
    return "".join(_hook_failures)


def _patch_dynamo() -> None:
    frames = sys.modules[f"{_DYNAMO}.convert_frame"]
    graphs = sys.modules[f"{_DYNAMO}.output_graph"].OutputGraph
    convert, call_backend = frames.CatchErrorsWrapper.__call__, graphs.call_user_compiler

    def convert_frame(wrapper: Any, frame: Any, *arguments: Any) -> Any:
        if frame.f_code.co_filename.startswith(_OF_ZOOPARITY):
            return frames.ConvertFrameReturn()
        if frames.trace_rules.check(frame.f_code):
            return convert(wrapper, frame, *arguments)
        if _is_for_the_recorder(sys._getframe(1)):
            return frames.ConvertFrameReturn(apply_to_code=False)
        with compiling():
            return convert(wrapper, frame, *arguments)

    def compile_graph(output: Any, graph: Any, inputs: Any) -> Any:
        from zooparity.torch._compiled.private import inductor

        try:
            program = _program_of(graph, output.compiler_fn, inputs)
        except Exception as error:
            empty = torch.fx.GraphModule({}, torch.fx.Graph())
            program = Program(empty, [], {}, "a backend", None, False, {}, _cannot_follow(error))
        inductor.observe()
        compiled = call_backend(output, graph, inputs)

        def call(*args: Any) -> Any:
            arguments = *args, *program.state
            for notice in before_graphs:
                notice(program, arguments)
            if _skips_backends.is_set() and not program.failure:
                with plain_checkpoints():
                    return program.graph(*arguments)
            if (recorder := listener()) is None:
                return compiled(*args)
            return recorder.call(
                program, partial(compiled, *args), arguments, _variables_of(output_code)
            )

        output_code = output.root_tx.f_code.co_filename, output.root_tx.f_code.co_name
        return call

    def create_guard(guard: Any, builder: Any) -> Any:
        return None if _guards_a_patch(guard, builder) else create(guard, builder)

    create, torch._guards.Guard.create = torch._guards.Guard.create, create_guard
    frames.CatchErrorsWrapper.__call__, graphs.call_user_compiler = convert_frame, compile_graph


def _is_for_the_recorder(caller: FrameType | None) -> bool:
    """Whether the recorder needs this call for itself, and does not just pass the user's on."""
    while caller and not _PASSES_ON.search(f"{caller.f_code.co_filename}:{caller.f_code.co_name}"):
        if caller.f_code.co_filename.startswith(_OF_ZOOPARITY):
            return True
        caller = caller.f_back
    return False


def _guards_a_patch(guard: Any, builder: Any) -> bool:
    """It would fail whenever a recorder is at work, and each call would then be compiled again."""
    codes = [x for name, each in patches.replaced.items() if name in guard.name for x in each]
    with suppress(Exception):
        value = builder.get(guard.originating_source) if codes else None
        return any(getattr(value, "__code__", value) is each for each in codes)
    return False


def _variables_of(code: tuple[str, str]) -> dict[str, Any]:
    """Those of the compiled function that is running, by the names that Origin.path uses."""
    frame: Any = sys._getframe()
    while frame and (frame.f_code.co_filename, frame.f_code.co_name) != code:
        frame = frame.f_back
    if frame is None:
        return {}
    variables = frame.f_locals
    modules = {name: x for name, x in variables.items() if not isinstance(x, torch.Tensor)}
    forget_snapshot(frame)
    return {"L": modules, "G": frame.f_globals}


def forget_snapshot(frame: FrameType) -> None:
    """Before Python 3.13, reading a function's variables leaves a copy that keeps tensors alive."""
    if sys.version_info < (3, 13) and frame.f_code.co_flags & CO_OPTIMIZED and not sys.gettrace():
        frame.f_locals.clear()


def _program_of(graph: Any, compiler: Any, inputs: Any) -> Program:
    backend = _backend_of(compiler)
    name = getattr(backend, "compiler_name", None) or getattr(backend, "__name__", "a backend")
    config = getattr(backend, "config", {})
    graphs_by_default = importlib.import_module(_CONFIGS[-1]).triton.cudagraphs
    uses_graphs = name == "cudagraphs" or (
        name == "inductor" and config.get("triton.cudagraphs", graphs_by_default)
    )
    own = _copy_of(graph)
    state = _lift_state(own)
    is_on_gpu = any(isinstance(each, torch.Tensor) and each.is_cuda for each in [*inputs, *state])
    computing = (each for each in own.graph.nodes if each.op.startswith("call"))
    origins = {node: origin_of(node) for node in computing}
    return Program(
        own, state, origins, str(name), backend, bool(uses_graphs and is_on_gpu), changed_settings()
    )


def _copy_of(graph: Any) -> torch.fx.GraphModule:
    """A backend may rewrite the graph in place."""
    own = torch.fx.GraphModule(graph, copy.deepcopy(graph.graph))
    for node in own.graph.nodes:
        example = node.meta.get("example_value") if node.op == "placeholder" else None
        node.meta = {key: node.meta.get(key) for key in ("nn_module_stack", "stack_trace")}
        # The symbol of a dynamic number, or those of a tensor's lengths.
        lengths = [str(each) for each in getattr(example, "shape", ())]
        node.meta["sizes"] = str(example) if isinstance(example, torch.SymInt) else lengths
    for name, child in own.named_children():
        if isinstance(child, torch.fx.GraphModule):
            setattr(own, name, _copy_of(child))
    return own


def _lift_state(module: torch.fx.GraphModule) -> list[torch.Tensor]:
    """Turns the tensors that a graph holds, such as an optimiser's, into further arguments."""
    graph, state = module.graph, list[torch.Tensor]()
    first = next(each for each in graph.nodes if each.op != "placeholder")
    anchor, placeholders = first.prev, {}
    for node in [each for each in graph.nodes if each.op == "get_attr"]:
        if isinstance(tensor := attrgetter(node.target)(module), torch.Tensor):
            if id(tensor) not in placeholders:
                with graph.inserting_after(anchor):
                    anchor = placeholders[id(tensor)] = graph.placeholder(f"state_{len(state)}")
                state.append(tensor)
            node.replace_all_uses_with(placeholders[id(tensor)])
            graph.erase_node(node)
    module.recompile()
    return state


def origin_of(node: Any) -> Origin:
    """For a node of any graph on the way from the user's code to its kernels."""
    target = node.meta.get("original_aten") or node.target
    modules = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    lines = _LINE.findall(node.meta.get("stack_trace") or "")
    return Origin(
        str(getattr(target, "__name__", target)).partition(".")[0],
        next((path for path, _ in reversed(modules.values())), ""),
        users_line(reversed(lines)),
    )


def function_behind(node: Any) -> type | None:
    """The autograd.Function that a node of a program calls, if any.

    The graph keeps only the lines of its forward pass.
    """
    if "autograd_function_apply" not in str(node.target):
        return None
    forward = getattr(node.graph.owning_module, node.args[0].target)
    traces = "".join(each.meta.get("stack_trace") or "" for each in forward.graph.nodes)
    lines = {(file, int(line)) for file, line in _LINE.findall(traces)}
    functions: list[Any] = torch.autograd.Function.__subclasses__()
    while functions:
        functions += (function := functions.pop()).__subclasses__()
        code = getattr(function.forward, "__code__", None)
        if code and any((code.co_filename, line) in lines for _, _, line in code.co_lines()):
            return cast(type, function)
    return None


def _backend_of(compiler: Any) -> Any:
    while inner := getattr(compiler, "_torchdynamo_orig_backend", None):
        compiler = inner
    return compiler


def compiled_anew(value: Any) -> tuple[Any, ...] | None:
    """For pickle: how to make this module or function of `torch.compile` again. Otherwise None."""
    if (frontend := sys.modules.get(f"{_DYNAMO}.eval_frame")) is None:
        return None
    if isinstance(value, frontend.OptimizedModule):
        context, original = value.dynamo_ctx, value._orig_mod
    elif isinstance(value, FunctionType) and value.__code__.co_name == "compile_wrapper":
        context = getclosurevars(value).nonlocals["self"]
        original = vars(value)["_torchdynamo_orig_callable"]
        if original.__code__.co_filename.endswith("external_utils.py"):
            original = getclosurevars(original).nonlocals["fn"]
    else:
        return None
    if not isinstance(context, frontend.OptimizeContext):
        return None
    return _compile, (original, _backend_of(context.callback), context.fullgraph, context._dynamic)


def _compile(original: Any, backend: Any, fullgraph: bool, dynamic: bool | None) -> Any:
    optimize = importlib.import_module(_DYNAMO).optimize
    return optimize(backend=backend, nopython=fullgraph, dynamic=dynamic)(original)


def changed_settings() -> dict[str, dict[str, Any]]:
    """The compiler's options that this process has set, by their module."""
    modules = {name: sys.modules[name] for name in _CONFIGS if name in sys.modules}
    changed = {name: each._get_dict(skip_default=True) for name, each in modules.items()}
    return {name: options for name, options in changed.items() if options}


@contextmanager
def with_settings(settings: dict[str, dict[str, Any]]) -> Iterator[None]:
    with ExitStack() as stack:
        for name, options in settings.items():
            stack.enter_context(importlib.import_module(name).patch(options))
        yield


@contextmanager
def eagerly() -> Iterator[None]:
    """Inside, code that is compiled runs as it was written."""
    with ExitStack() as stack:

        def enter() -> None:
            stack.enter_context(torch.compiler.set_stance("force_eager"))

        _on_import.append(enter)
        stack.callback(_on_import.remove, enter)
        if _DYNAMO in sys.modules:
            enter()
        yield


@contextmanager
def plain_checkpoints() -> Iterator[None]:
    """Inside, a checkpoint in a captured graph is a plain call, which is all that it means.

    PyTorch's own form counts on a compiler, and without one it draws anew in the backward pass.
    """

    def call(_: Any, graph: Any, /, *args: Any, **options: Any) -> Any:
        return graph.forward(*args)

    operator = type(torch.ops.higher_order.tag_activation_checkpoint)
    with patch.object(operator, "__call__", call):
        yield


@contextmanager
def without_backends() -> Iterator[None]:
    """Inside, the graphs that Dynamo has captured run eagerly, behind its own guards."""
    _skips_backends.set()
    try:
        yield
    finally:
        _skips_backends.clear()


def forget_compiled_code() -> None:
    """What one model has taught the compiler about shapes must not reach the next."""
    if _DYNAMO in sys.modules:
        torch.compiler.reset()


def never_trace(function: _Function) -> _Function:
    """Nor whatever it calls."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function
