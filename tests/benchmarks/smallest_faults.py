"""Plants ever smaller faults on a side, and prints the smallest that is still placed.

smallest_faults.py cudnn:dtype=bf16 cudnn:dtype=f16
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "end_to_end"))

from driver import Server, compare, entries

RUN = {"batch": 4, "image_size": 64, "no_reproducers": True}
PLACES = [
    ("stage2.block2.conv1", "forward", "output"),
    ("stage2.block2.conv1", "backward_data", "input_gradient"),
    ("stage2.block2.conv1", "backward_weights", "weight_gradient"),
    ("stage2.block2.bn1", "forward", "output"),
]
# What leaves a result as it is.
HARMLESS = {"scaled-output": 1, "stray-element": 0}
MOST_HALVINGS = 24


def is_placed(server, side, kind, place, size):
    layer, phase, tensor = place
    fault = f"{kind}:layer={layer},phase={phase},tensor={tensor},factor={HARMLESS[kind] + size}"
    result = compare(("onednn:threads=1", side), server=server.address, inject=fault, **RUN)
    assert result.code in (0, 1), result.output + result.errors
    return bool(entries(result.report, "findings", side=1, layer=layer, tensor=tensor))


def smallest(side, kind, place):
    """A power of two, by bisection."""
    found, missed = 0, MOST_HALVINGS
    with Server("--allow-injection") as server:
        assert is_placed(server, side, kind, place, 1)
        while missed - found > 1:
            middle = (found + missed) // 2
            if is_placed(server, side, kind, place, 2**-middle):
                found = middle
            else:
                missed = middle
    return f"2^-{found}"


if __name__ == "__main__":
    with ThreadPoolExecutor(max(1, os.cpu_count() // 2)) as pool:
        rows = {
            each: [
                pool.submit(smallest, side, kind, each)
                for kind in HARMLESS
                for side in sys.argv[1:]
            ]
            for each in PLACES
        }
        for each, sizes in rows.items():
            cells = [*each[:2], *(size.result() for size in sizes)]
            print("|", " | ".join(cells), "|", flush=True)
