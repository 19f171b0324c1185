"""Runs public reports of wrong results in PyTorch through zooparity.torch.

    python tests/benchmarks/pytorch_cases.py FOLDER --device cuda [NAME...]

FOLDER has one module for each report, with KIND, NEEDS, build() and live(). A live bug should be
found at the child `suspect`, with a reproducer that fails by itself. Anything else should pass.
The exit code is the number of cases with another answer.
"""

import argparse
import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import zooparity
import zooparity.torch


def answer_of(case, device, folder):
    model, inputs = case.build()
    devices = sorted({"cpu", device})
    if "compile" in case.NEEDS:
        model, devices = (
            torch.compile(model, **case.COMPILE),
            [device if "cuda" in case.NEEDS else "cpu"],
        )
    with torch.set_grad_enabled("backward" in case.NEEDS):
        report = zooparity.torch.compare(model, inputs, devices=devices, seed=1, reproducers=folder)
    if report.verdict != zooparity.VERDICT_FAIL:
        return "pass" if report.verdict == zooparity.VERDICT_PASS else "no verdict", report.reason
    first = report.findings[0]
    if not first.layer.startswith("suspect"):
        return "misplaced", report.reason
    script = [sys.executable, Path(folder, first.reproducer)]
    run = first.reproducer and subprocess.run(script, capture_output=True, text=True, check=False)
    fails = run and run.returncode == 1 and not run.stderr.count("Traceback")
    return "found" if fails else "found, with no failing reproducer", first.detail


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--reproducers", type=Path, help="keep them in this folder")
    flags = parser.parse_intermixed_args()
    sys.path.insert(0, str(flags.folder))
    sys.dont_write_bytecode = True
    others = 0
    for name in flags.names or sorted(path.stem for path in flags.folder.glob("*.py")):
        case = importlib.import_module(name)
        lacks_gpu = "cuda" in case.NEEDS and flags.device == "cpu"
        if lacks_gpu or "large" in case.NEEDS:
            continue
        right = "found" if case.KIND == "bug" and case.live()[0] else "pass"
        with tempfile.TemporaryDirectory() as scratch:
            answer, words = answer_of(case, flags.device, Path(flags.reproducers or scratch, name))
        others += answer != right
        print(f"{name}: {answer}{'' if answer == right else f' (should be: {right})'}\n    {words}")
    return others


if __name__ == "__main__":
    sys.exit(main())
