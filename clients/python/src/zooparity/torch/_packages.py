"""The packages of the extra `torch`, which a user who brings their own PyTorch may lack."""

from importlib.util import find_spec

_NEEDED = "torch", "numpy", "cloudpickle", "zlib_ng"


def lacking_packages() -> str | None:
    """What to tell the user, if any is missing. None of them is imported."""
    missing = " ".join(name.replace("_", "-") for name in _NEEDED if not find_spec(name))
    return f"zooparity.torch needs more packages: pip install {missing}" if missing else None
