"""Plants faults in the kernels that Inductor has generated, with no help from zooparity."""

import re
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import torch
from torch._inductor.codecache import PyCodeCache


class Kernel(NamedTuple):
    module: object
    name: str
    # The places of the arguments that it writes floats to.
    outputs: list[int]
    is_backward: bool

    @contextmanager
    def spoiled(self, output, change):
        """`change` gets that argument after each launch."""
        kernel = getattr(self.module, self.name)
        launch = getattr(kernel, "run", kernel)

        def run(*arguments, **keywords):
            launch(*arguments, **keywords)
            with torch._C._DisableTorchDispatch(), torch.no_grad():
                change(arguments[output])

        run.run = run
        with patch.object(self.module, self.name, run):
            yield


def generated_kernels():
    """Those of all the code that this process has loaded since `forget_kernels`."""
    found = []
    for module in PyCodeCache.modules:
        text = Path(module.__file__).read_text() if hasattr(module, "call") else ""
        for name, body in re.findall(r"(?ms)^(\w+) = async_compile\.\w+\((.*?)^'''", text):
            if signature := re.search(r"'signature': \{(.*?)\}", body):
                parameters = re.findall(r"'(\w+)': '(?!constexpr)(.*?)'", signature[1])
            else:
                declared = re.search(r"(?s)void\s+kernel\((.*?)\)", body)[1].split(",")
                parameters = [each.split()[::-1][:2] for each in declared]
            outputs = [
                place
                for place, (parameter, kind) in enumerate(parameters)
                if "out_ptr" in parameter
                and re.search("fp|bf|[Ff]loat|double|Half", kind)
                and re.search(rf"(store|atomic_add)\(&?{parameter}\b|{parameter}\[.*\] =", body)
            ]
            if outputs:
                found.append(
                    Kernel(module, name, outputs, "_backward']" in text.partition("\n")[0])
                )
    return found


def forget_kernels():
    torch.compiler.reset()
    PyCodeCache.cache_clear()


def scaled_by(factor):
    """The function notes in `struck` whether each call has changed a bit."""

    def scale(tensor):
        scale.struck.append(not torch.equal(tensor.clone(), tensor.mul_(factor)))

    scale.struck = []
    return scale
