"""Hunts for faults of torch.compile on the CPU, by auditing small drawn programs.

    python tests/benchmarks/pytorch_hunt.py FOLDER --minutes 10
    python tests/benchmarks/pytorch_hunt.py FOLDER --seeds 17 204

FOLDER keeps a line for each program, and the text and the report of each that did not pass. A hunt
goes on from the last seed in it. Each finding is also checked without zooparity, in a new process:
the compiled results against the eager ones in fp64.
"""

import argparse
import re
import signal
import subprocess
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import torch
from drawn_programs import drawn, loaded, results_of

SECONDS_FOR_ONE = 600
# A process keeps each kernel that it has loaded.
MOST_IN_A_PROCESS = 150


def compiled(module):
    torch.compiler.reset()
    return torch.compile(module["program"], dynamic=module["DYNAMIC"])


def first_line(error):
    return f"{type(error).__name__}: {error}".strip().partition("\n")[0][:200]


def audited(text):
    """The outcome, its reason, and the report."""
    import zooparity.torch

    module = loaded(text)
    inputs = module["inputs"]()
    try:
        with zooparity.torch.audit() as audit:
            results_of(compiled(module), inputs)
    except Exception as error:
        try:
            results_of(compiled(module), module["inputs"]())
        except Exception as own:
            return "refused", first_line(own), str(own)
        return "error", first_line(error), str(error)
    report = audit.report
    if report.verdict == zooparity.VERDICT_FAIL:
        return "finding", report.findings[0].detail, str(report)
    if report.verdict != zooparity.VERDICT_PASS:
        return "no verdict", report.reason, str(report)
    reasons = {each.judged_whole_because for each in report.sides[0].compiled} - {""}
    return "pass", "; ".join(f"judged as a whole: {each}" for each in reasons), str(report)


def plain_comparison(text):
    """The result in which the compiled program is worst, beside the eager one."""

    def widened(x):
        wide = x.detach().double().requires_grad_(x.requires_grad) if x.is_floating_point() else x
        return wide

    def error(got, want):
        got, want = got.detach().double(), want.detach().double()
        errors = (got - want).abs().nan_to_num(torch.inf, torch.inf)
        errors = errors.masked_fill((got == want) | (got.isnan() & want.isnan()), 0)
        return float(errors.max() / want.nan_to_num(0, 0, 0).abs().max().clamp(min=1e-3))

    module, wide = loaded(text), loaded(re.sub(r"\.(float|half|bfloat16)\(\)", ".double()", text))
    with torch._inductor.config.patch(fallback_random=True):
        own = results_of(compiled(module), module["inputs"]())
    eager = results_of(module["program"], module["inputs"]())
    exact = results_of(wide["program"], [widened(each) for each in module["inputs"]()])
    found = []
    for name, got in own.items():
        if (got.shape, got.dtype) != (eager[name].shape, eager[name].dtype):
            forms = [f"{x.dtype} {list(x.shape)}" for x in (got, eager[name])]
            return f"differs: {name} is {forms[0]}, and eagerly {forms[1]}"
        ours, usual = error(got, exact[name]), error(eager[name], exact[name])
        unit = torch.finfo(got.dtype).eps if got.is_floating_point() else 1e-18
        found.append((ours / (usual + unit), name, ours, usual))
    times, name, ours, usual = max(found)
    word = "differs" if times > 20 else "agrees"
    return f"{word}: {name} is off by {ours:.2g} of its largest value, and eagerly by {usual:.2g}"


def work(folder, seeds, deadline):
    for seed in seeds:
        if time.time() > deadline:
            return
        signal.alarm(SECONDS_FOR_ONE)
        path = folder / f"{seed}.py"
        path.write_text(drawn(seed))
        outcome, reason, report = audited(path.read_text())
        if outcome == "pass" and not reason:
            path.unlink()
        else:
            path.with_suffix(".txt").write_text(report)
        print("outcome", seed, outcome, " ".join(reason.split()), sep="\t", flush=True)


def outcomes(folder, seeds, deadline):
    """Each process goes on from where the last one ended or died."""
    while seeds and time.time() < deadline:
        own = seeds[:MOST_IN_A_PROCESS]
        command = [sys.executable, __file__, folder, "--until", str(deadline), "--seeds"]
        with subprocess.Popen([*command, *map(str, own)], stdout=subprocess.PIPE, text=True) as run:
            for line in (each for each in run.stdout if each.startswith("outcome\t")):
                seeds = seeds[1:]
                yield line.rstrip("\n").split("\t")[1:]
        if run.returncode > 0:
            sys.exit(f"the hunt itself failed at seed {seeds[0]}")
        if run.returncode:
            yield [str(seeds[0]), "crash", signal.Signals(-run.returncode).name]
            seeds = seeds[1:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--seeds", type=int, nargs="+", help="run just these, or run them again")
    parser.add_argument("--plain", action="store_true", help="only compare them without zooparity")
    parser.add_argument("--until", type=float, help=argparse.SUPPRESS)
    flags = parser.parse_args()
    warnings.simplefilter("ignore")
    if flags.plain:
        return print(*(plain_comparison(drawn(seed)) for seed in flags.seeds), sep="\n")
    if flags.until:
        return work(flags.folder, flags.seeds, flags.until)

    flags.folder.mkdir(parents=True, exist_ok=True)
    log = flags.folder / "outcomes.tsv"
    log.touch()
    rows = {int(x.split("\t")[0]): x.split("\t") for x in log.read_text().splitlines()}
    seeds = flags.seeds or range(max(rows, default=0) + 1, 10**9)
    for row in outcomes(flags.folder, seeds, time.time() + 60 * flags.minutes):
        if row[1] in ("finding", "crash"):
            command = [sys.executable, __file__, flags.folder, "--plain", "--seeds", row[0]]
            run = subprocess.run(command, capture_output=True, text=True, check=False)
            row.append(
                f"without zooparity it {run.stdout.strip() or f'exits with {run.returncode}'}"
            )
        rows[int(row[0])] = row
        print(*row, sep="\t", flush=True)
        with log.open("a") as file:
            print(*row, sep="\t", file=file)
    kinds = Counter(
        (row[1], row[3].partition(":")[0] if row[3:] else re.sub(r"\d+", "N", row[2]))
        for row in rows.values()
    )
    print(f"{len(rows)} programs, with PyTorch {torch.__version__}")
    for (outcome, reason), count in sorted(kinds.items()):
        print(f"{count:6} {outcome}  {reason}")
    return None


if __name__ == "__main__":
    main()
