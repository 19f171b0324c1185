"""How far PyTorch's settings, and the hardware, let a product of fp32 tensors round its factors."""

from __future__ import annotations

import os
import platform
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.backends import cuda, cudnn, mkldnn

_ON_CPU = {"convolution": "conv", "matmul": "matmul", "rnn": "rnn"}
_PRODUCTS = {"mm", "bmm", "mv", "dot", "addmm", "addmv", "addbmm", "baddbmm"}
_LAYERS_OF_PRODUCTS = {"_native_multi_head_attention", "_transformer_encoder_layer_fwd"}

# The unit of rounding of a product whose factors have such a format. TF32's may be truncated.
FACTOR_UNITS = {"tf32": 2.0**-10, "bf16": 2.0**-8}
# The switches that let cuBLAS hold partial sums in each format.
_NARROW_SUMS = {
    "bf16": "allow_bf16_reduced_precision_reduction",
    "f16": "allow_fp16_reduced_precision_reduction",
}


@dataclass(frozen=True)
class Precisions:
    """PyTorch's `fp32_precision` settings, each by "convolution", "matmul" and "rnn"."""

    on_cpu: dict[str, str]
    on_gpu: dict[str, str]
    # The type that autocast runs products in, if it is on.
    autocast: torch.dtype | None = None
    narrow_sums: dict[str, bool] = field(default_factory=dict)

    @staticmethod
    def of_caller(kind: str, math: str | None, autocast: torch.dtype | None) -> Precisions:
        """`math` is the device's key of that name."""
        sums = {narrow: bool(getattr(cuda.matmul, key)) for narrow, key in _NARROW_SUMS.items()}
        if math is not None:
            on_gpu = dict.fromkeys(_ON_CPU, "tf32" if math == "tf32" else "ieee")
            return Precisions(dict.fromkeys(_ON_CPU, "ieee"), on_gpu, autocast, sums)
        on_cpu = {key: getattr(mkldnn, name).fp32_precision for key, name in _ON_CPU.items()}
        on_gpu = {
            "convolution": cudnn.conv.fp32_precision if kind == "cuda" else "ieee",
            "matmul": cuda.matmul.fp32_precision,
            "rnn": cudnn.rnn.fp32_precision if kind == "cuda" else "ieee",
        }
        return Precisions(on_cpu, on_gpu, autocast, sums)

    def apply(self) -> None:
        torch.backends.fp32_precision = cudnn.fp32_precision = mkldnn.fp32_precision = "none"
        is_tf32 = {key: value == "tf32" for key, value in self.on_gpu.items()}
        # The older switches set the newer ones too, and a model may still read either.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            cudnn.allow_tf32 = is_tf32["convolution"]
            narrowed = "medium" if self.on_cpu["matmul"] == "bf16" else "high"
            torch.set_float32_matmul_precision(narrowed if is_tf32["matmul"] else "highest")
        cudnn.rnn.fp32_precision = self.on_gpu["rnn"]
        for key, name in _ON_CPU.items():
            getattr(mkldnn, name).fp32_precision = self.on_cpu[key]
        for narrow, is_allowed in self.narrow_sums.items():
            setattr(cuda.matmul, _NARROW_SUMS[narrow], is_allowed)

    def granted(self, uses_onednn: bool) -> Precisions:
        """In a worker: without the formats that its hardware lacks, which no kernel can use."""
        of_cpu, of_gpu = _formats_of_cpu() if uses_onednn else set(), _formats_of_gpu()
        return replace(
            self,
            on_cpu={key: each if each in of_cpu else "fp32" for key, each in self.on_cpu.items()},
            on_gpu={key: each if each in of_gpu else "fp32" for key, each in self.on_gpu.items()},
        )

    def of_operator(self, name: str, kernel: str, is_on_gpu: bool) -> str:
        """Once they are granted: "fp32", "tf32" or "bf16"."""
        settings = self.on_gpu if is_on_gpu else self.on_cpu
        if "convolution" in name:
            if not kernel or kernel.startswith(("cudnn", "miopen", "mkldnn")):
                return settings["convolution"]
            # PyTorch's own convolutions are matrix products, but for the depthwise one.
            return "fp32" if "depthwise" in kernel else settings["matmul"]
        if "rnn" in name.split("_"):
            return settings["rnn"]
        # Only the CPU's fused attention is made of the usual products.
        is_product = name in _PRODUCTS | _LAYERS_OF_PRODUCTS or "attention_for_cpu" in name
        return settings["matmul"] if is_product else "fp32"

    def promises_fp32_sums(self, name: str, narrow: str, is_on_gpu: bool) -> bool:
        """Whether a 16-bit operator must compute in fp32, and round nothing but its result."""
        return is_on_gpu and name in ("mm", "bmm") and not self.narrow_sums.get(narrow, True)

    def without_autocast(self, value: Any) -> Any:
        """Turns the type that autocast casts to into fp32, and leaves anything else as it is."""
        return torch.float32 if self.autocast is not None and value is self.autocast else value

    def describe(self, kind: str) -> str:
        """Once they are granted: "fp32", or such as "tf32 for convolution and matmul"."""
        settings = self.on_gpu if kind == "cuda" else self.on_cpu
        uses = {
            narrow: [key for key in ("convolution", "matmul") if settings[key] == narrow]
            for narrow in ("tf32", "bf16")
        }
        parts = [f"{narrow} for {' and '.join(keys)}" for narrow, keys in uses.items() if keys]
        return ", ".join(parts) or "fp32"


def _formats_of_gpu() -> set[str]:
    if not torch.cuda.is_initialized() or os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":
        return set()
    return {"tf32"} if torch.cuda.get_device_capability() >= (8, 0) else set()


def _formats_of_cpu() -> set[str]:
    """On x86, oneDNN narrows fp32 only for the matrix units."""
    if not mkldnn.is_available():
        return set()
    if platform.machine() == "aarch64":
        return {"bf16"} if torch.ops.mkldnn._is_mkldnn_bf16_supported() else set()
    units = {"bf16": torch.cpu._is_amx_tile_supported(), "tf32": torch.cpu._is_amx_fp16_supported()}
    return {narrow for narrow, is_there in units.items() if is_there}
