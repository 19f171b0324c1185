"""How the time and the memory of auditing a script grow when one of its sizes grows tenfold.

docs/internals/speed.md has the method.
"""

import argparse
import os
import subprocess
import sys
import time

import torch

WIDTH, TOKENS = 128, 128
# The size that grows, and all sizes before it does.
STARTS = {
    "batch": {"batch": 16, "depth": 4, "steps": 1},
    "depth": {"batch": 4, "depth": 16, "steps": 1},
    "steps": {"batch": 16, "depth": 4, "steps": 3},
}


def train(device, batch, depth, steps):
    """Prints the seconds from its first step to its verdict, which the last step waits for."""
    torch.manual_seed(1)
    blocks = [
        torch.nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, 0, batch_first=True, norm_first=True)
        for _ in range(depth)
    ]
    model = torch.nn.Sequential(*blocks).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randn(batch, TOKENS, WIDTH, device=device)
    began = time.perf_counter()
    for _ in range(steps):
        optimizer.zero_grad()
        model(tokens).square().mean().backward()
        optimizer.step()
    print(time.perf_counter() - began)


def measure(device, sizes):
    """The seconds, and the MiB that the largest of its processes had at most."""
    script = [__file__, "--device", device, "--train", *map(str, sizes.values())]
    command = [sys.executable, "-m", "zooparity.torch", "--steps", str(sizes["steps"]), *script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        seconds = run.stdout.read().splitlines()[-1]
        _, status, usage = os.wait4(run.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return float(seconds), usage.ru_maxrss / 1024


def compare(device, grown):
    start = STARTS[grown]
    small, large = measure(device, start), measure(device, start | {grown: 10 * start[grown]})
    print(f"ten times the {grown}")
    for unit, before, after in zip(("s", "MiB"), small, large, strict=True):
        print(f"  {after / before:6.2f}  ({after:.1f} / {before:.1f} {unit})", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--only", nargs="+", choices=STARTS, default=list(STARTS))
    parser.add_argument("--train", nargs=3, type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.train:
        train(options.device, *options.train)
    else:
        for each in options.only:
            compare(options.device, each)
