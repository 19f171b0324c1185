"""What operators should compute, written without their kernels. Each module enters its own."""

from zooparity.torch._witness.references import (  # noqa: F401
    attention,
    elementary,
    indexing,
    layers,
    linear_algebra,
    losses,
    recurrent,
    selections,
    updates,
)
