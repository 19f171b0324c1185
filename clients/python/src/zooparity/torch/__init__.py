"""Audits PyTorch's work as it really runs.

report = zooparity.torch.compare(model, images, loss=lambda out: cross_entropy(out, labels))

with zooparity.torch.audit() as audit:
    train_step(batch)
print(audit.report)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from zooparity.torch._packages import lacking_packages

if TYPE_CHECKING:
    from zooparity.torch._audit import Audit, audit
    from zooparity.torch._compare import assert_parity, compare
    from zooparity.torch._kernels.checking import check_kernel
    from zooparity.torch._kernels.registering import register_reference

__all__ = ["Audit", "assert_parity", "audit", "check_kernel", "compare", "register_reference"]

_MODULES = {
    "Audit": "_audit",
    "audit": "_audit",
    "assert_parity": "_compare",
    "compare": "_compare",
    "check_kernel": "_kernels.checking",
    "register_reference": "_kernels.registering",
}


def __getattr__(name: str) -> Any:
    """PyTorch is imported late, since an audited script may set variables that it reads then."""
    if name in _MODULES:
        if lack := lacking_packages():
            raise ModuleNotFoundError(lack)
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
