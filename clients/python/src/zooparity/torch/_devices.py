"""What a side runs on, and with which of PyTorch's settings."""

from __future__ import annotations

import platform
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import torch
from torch.backends import cuda, cudnn, mha, mkldnn

from zooparity._errors import BadRequestError, NoVerdictError
from zooparity.torch._precision import Precisions

_AUTOCASTS = {"bf16": torch.bfloat16, "f16": torch.float16}
_KEYS = {
    "cpu": {
        "layout": "nchw|nhwc",
        "onednn": "on|off",
        "threads": "[1-9][0-9]{0,3}",
        "dtype": "bf16|f16",
        "compile": "on|off",
    },
    "cuda": {
        "layout": "nchw|nhwc",
        "cudnn": "on|off",
        "math": "fp32|tf32",
        "dtype": "bf16|f16",
        "compile": "on|off",
    },
}
# Other names that people know these by.
_SYNONYMS = {
    **{"gpu": "cuda", "mkldnn": "onednn", "dnnl": "onednn", "channels_last": "nhwc"},
    **{"bfloat16": "bf16", "float16": "f16", "fp16": "f16", "half": "f16", "f32": "fp32"},
    **{"float32": "fp32", "true": "on", "yes": "on", "false": "off", "no": "off"},
}
_ATTENTIONS = ("flash", "mem_efficient", "math", "cudnn")


@dataclass(frozen=True)
class Device:
    """`cuda`, `cuda:1` or `cuda:1,math=fp32`."""

    text: str
    name: str
    options: dict[str, str]
    # It runs the case in fp64, for an explanation.
    is_fp64: bool = False

    @staticmethod
    def parse(device: str | torch.device) -> Device:
        try:
            return Device._parse(str(device))
        except BadRequestError as error:
            with suppress(BadRequestError):
                meant = Device._parse(_respelled(str(device)))
                error = BadRequestError(f"{error}; did you mean {meant.text!r}?")
            raise error from None

    @staticmethod
    def _parse(device: str) -> Device:
        kind, _, rest = device.partition(":")
        if kind not in _KEYS:
            raise BadRequestError(f"the device {device!r} is neither cpu nor cuda")
        parts = rest.split(",") if rest else []
        name = f"{kind}:{parts.pop(0)}" if parts and parts[0].isdecimal() else kind
        options = dict(part.partition("=")[::2] for part in parts)
        for key, value in options.items():
            if not re.fullmatch(_KEYS[kind].get(key, "(?!)"), value):
                known = ", ".join(f"{key}={values}" for key, values in _KEYS[kind].items())
                raise BadRequestError(f"{device}: {kind} takes {known}")
        return Device(device, name, options)

    @property
    def kind(self) -> str:
        return self.name.partition(":")[0]

    @property
    def hardware(self) -> tuple[str, int]:
        return self.kind, int(self.name.partition(":")[2] or 0) if self.kind == "cuda" else 0

    @property
    def is_eager(self) -> bool:
        """Whether code that the user compiled runs as it was written."""
        return self.is_fp64 or self.options.get("compile") == "off"

    def open(self) -> None:
        if self.kind == "cpu":
            return
        index = torch.device(self.name).index or 0
        if index >= torch.cuda.device_count():
            raise NoVerdictError(f"PyTorch {torch.__version__} finds no GPU {index}")
        torch.cuda.set_device(index)

    def synchronize(self) -> None:
        if self.kind == "cuda":
            torch.cuda.synchronize()


@dataclass(frozen=True)
class Settings:
    """Those of the caller, unless a device's keys say otherwise. A side is held to them."""

    precisions: Precisions
    onednn: bool
    cudnn: bool
    cudnn_benchmark: bool
    cudnn_deterministic: bool
    deterministic: tuple[bool, bool]
    attentions: dict[str, bool]
    threads: int
    default_type: torch.dtype
    fast_paths: bool
    gradients: bool

    @staticmethod
    def of_caller(device: Device) -> Settings:
        options = device.options
        casts = torch.is_autocast_enabled(device.kind)
        autocast = torch.get_autocast_dtype(device.kind) if casts else None
        autocast = None if device.is_fp64 else _AUTOCASTS.get(options.get("dtype", ""), autocast)
        return Settings(
            precisions=Precisions.of_caller(device.kind, options.get("math"), autocast),
            onednn=options["onednn"] == "on" if "onednn" in options else mkldnn.enabled,
            cudnn=options["cudnn"] == "on" if "cudnn" in options else cudnn.enabled,
            cudnn_benchmark=cudnn.benchmark,
            cudnn_deterministic=cudnn.deterministic,
            deterministic=(
                torch.are_deterministic_algorithms_enabled(),
                torch.is_deterministic_algorithms_warn_only_enabled(),
            ),
            attentions={name: getattr(cuda, f"{name}_sdp_enabled")() for name in _ATTENTIONS},
            threads=int(options.get("threads", torch.get_num_threads())),
            default_type=torch.float64 if device.is_fp64 else torch.get_default_dtype(),
            fast_paths=mha.get_fastpath_enabled(),
            gradients=torch.is_grad_enabled(),
        )

    def apply(self) -> None:
        with unfrozen_flags():
            self.precisions.apply()
            mkldnn.enabled, cudnn.enabled = self.onednn, self.cudnn
            cudnn.benchmark, cudnn.deterministic = self.cudnn_benchmark, self.cudnn_deterministic
        # The call imports the compiler, which takes seconds.
        if self.deterministic[0] or torch.are_deterministic_algorithms_enabled():
            torch.use_deterministic_algorithms(
                self.deterministic[0], warn_only=self.deterministic[1]
            )
        for name, enabled in self.attentions.items():
            getattr(cuda, f"enable_{name}_sdp")(enabled)
        mha.set_fastpath_enabled(self.fast_paths)
        torch.set_num_threads(self.threads)
        torch.set_default_dtype(self.default_type)
        torch.set_grad_enabled(self.gradients)

    def casting(self, device: Device) -> AbstractContextManager[Any]:
        autocast = self.precisions.autocast
        return torch.autocast(device.kind, autocast) if autocast else nullcontext()

    def granted(self) -> Precisions:
        """In a worker, once its device is open: what its products are held to."""
        return self.precisions.granted(self.onednn)

    def describe(self, device: Device) -> dict[str, str]:
        """As Side.environment."""
        facts = {
            "framework": "PyTorch",
            "library": f"PyTorch {torch.__version__}",
            "math": self.granted().describe(device.kind),
        }
        if self.precisions.autocast:
            facts["autocast"] = str(self.precisions.autocast).removeprefix("torch.")
        if device.kind == "cuda":
            version = str(cudnn.version()) if self.cudnn else "off"
            return {**facts, "device": torch.cuda.get_device_name(), "cudnn": version}
        isa = torch.backends.cpu.get_cpu_capability().lower()
        return {**facts, "device": _processor(), "isa": isa, "threads": str(self.threads)}


def _respelled(device: str) -> str:
    """The nearest text in the form of a device. It may still be none."""

    def nearest(word: str, known: list[str]) -> str:
        word = _SYNONYMS.get(word, word)
        return next(iter(get_close_matches(word, known, 1, 0.7)), word)

    text = re.sub(r"\s*=\s*", "=", device.strip().lower().removeprefix("torch:"))
    first, *parts = re.split(r"[\s:,;]+", re.sub(r"^([a-z]+)(\d)", r"\1:\2", text))
    kind = nearest(first, list(_KEYS))
    keys = _KEYS.get(kind, {})
    spelled = []
    for key, is_pair, value in (part.partition("=") for part in parts if part):
        if is_pair:
            key = nearest(key, list(keys))
            is_switch = keys.get(key) == "on|off" and value in ("0", "1")
            value = ("off", "on")[int(value)] if is_switch else _SYNONYMS.get(value, value)
            spelled.append(f"{key}={value}")
        else:
            value = _SYNONYMS.get(key, key)
            owners = [key for key, values in keys.items() if value in values.split("|")]
            spelled.append(f"{owners[0]}={value}" if owners else value)
    return f"{kind}:{','.join(spelled)}".rstrip(":")


def _processor() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else platform.machine()


@contextmanager
def unfrozen_flags() -> Iterator[None]:
    """Importing PyTorch's own test utilities freezes the flags of `torch.backends`."""
    with getattr(torch.backends, "__allow_nonbracketed_mutation")():
        yield
