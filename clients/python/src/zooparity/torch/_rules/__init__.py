"""How each operator of PyTorch is put to the judge. Each module enters its rules."""

from zooparity.torch._rules import (  # noqa: F401
    convolutions,
    elementwise,
    exact,
    losses,
    movement,
    normalization,
    products,
    resampling,
    scatters,
    sequences,
    updates,
)
