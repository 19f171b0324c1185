"""Runs each model of the zoo with default flags on oneDNN, and on cuDNN in fp32, bf16 and f16.

It prints a line for each model, and then tables of the outcomes and the observations. It exits with
1 unless each side passed, truly overflowed, or met a bug that cudnn_edges shows with cuDNN alone.
"""

import argparse
import os
import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

sys.path.insert(0, str(Path(__file__).parents[1] / "end_to_end"))

from driver import compare_file, entries, zooparity

SIDES = ("onednn", "cudnn", "cudnn:dtype=bf16", "cudnn:dtype=f16")
UNITS = {"PRECISION_BF16": 2**-8, "PRECISION_F16": 2**-11}
LARGEST_F16 = 65504
ACCEPTED = ("pass", "pass, with observations", "overflow", "confirmed bug")


def is_lost_overflow(finding):
    """cuDNN's f16 convolution that gives 0 for minus infinity."""
    return (
        finding["implementation"] == "cudnn:engine47:tensor_core"
        and finding["worst_value"] == 0
        and finding["worst_exact"] < -LARGEST_F16
    )


def is_long_narrow_sum(finding):
    """Its depthwise weight gradient, which adds up in f16 and loses from 4 units to 1%."""
    return (
        finding["implementation"] == "cudnn:engine61"
        and finding["tensor"] == "weight_gradient"
        and 4 * UNITS["PRECISION_F16"] < float(finding["relative_error"]) < 0.01
    )


def outcome_of(report, side):
    """What a comparison of this side and a healthy one would give."""
    if findings := entries(report, "findings", side=side):
        are_known = all(is_lost_overflow(each) or is_long_narrow_sum(each) for each in findings)
        return "confirmed bug" if are_known else "FAIL"
    audits = entries(report, "audits", side=side)
    outcomes = {audit["outcome"] for audit in audits}
    if "AUDIT_OUTCOME_OVERFLOWED" in outcomes:
        return "overflow"
    if outcomes != {"AUDIT_OUTCOME_WITHIN_BOUND"}:
        return "NO VERDICT"
    return "pass, with observations" if any(a["rounded_early"] for a in audits) else "pass"


def run(model, flags):
    """The outcome of each side, and the audits of the results that were rounded early."""
    result = compare_file(SIDES, model=model, no_reproducers=True, **flags)
    report = result.report
    if report is None:
        print(model, result.errors, flush=True)
        return ["NO VERDICT"] * len(SIDES), []
    outcomes = [outcome_of(report, side) for side in range(len(SIDES))]
    if result.code != 0 and all(outcome.startswith("pass") for outcome in outcomes):
        outcomes = ["NO VERDICT"] * len(SIDES)
    lines = [f"{model}, {report['timings']['total_seconds']:.0f} s: {' | '.join(outcomes)}"]
    if result.code != 0:
        lines.append(report["reason"])
    lines += [
        f"side {each['side']}, {each['layer']}, {each['implementation']}: {each['detail']}"
        for each in report["findings"][:10]
    ]
    print(*lines, sep="\n  ", flush=True)
    return outcomes, entries(report, "audits", rounded_early=True)


def print_tables(results):
    print("\n| Side | Models |\n|---|---|")
    for index, side in enumerate(SIDES):
        counts = Counter(outcomes[index] for outcomes, _ in results)
        print(f"| `{side}` | {'; '.join(f'{n} {word}' for word, n in counts.most_common())} |")
    units = defaultdict(list)
    for _, audits in results:
        for audit in audits:
            kernel = SIDES[audit["side"]], audit["op"], audit["tensor"], audit["implementation"]
            units[kernel].append(audit["relative_error"] / UNITS[audit["precision"]])
    print("\n| Side | Operation | Result | Kernel | Observations | Largest error, in units |")
    print("|---|---|---|---|---|---|")
    for kernel, errors in sorted(units.items()):
        print("|", " | ".join(kernel), f"| {len(errors)} | {max(errors):.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="default: all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--batch", type=int)
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time; up to 25 GiB each")
    arguments = parser.parse_args()
    models = arguments.models or [
        line.split()[0] for line in zooparity("models").stdout.splitlines()[1:]
    ]
    # The largest models are neighbours in the list, and should not all run at once.
    Random(0).shuffle(models)
    # No idle thread of one run may keep a core from another.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    flags = {"seed": arguments.seed, "batch": arguments.batch}
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(lambda model: run(model, flags), models))
    # Runs side by side can take all of the GPU's memory, so these get another turn alone.
    for index, (outcomes, _) in enumerate(results):
        if arguments.jobs > 1 and "NO VERDICT" in outcomes:
            results[index] = run(models[index], flags)
    print_tables(results)
    return any(outcome not in ACCEPTED for outcomes, _ in results for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
