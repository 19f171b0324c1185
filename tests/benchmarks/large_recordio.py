"""Compares a run on a RecordIO file of 5 GB with one on a small file of the same images.

large_recordio.py FOLDER    with `zooparity` on the PATH, and room for the file in FOLDER
"""

import itertools
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "end_to_end"))
from driver import compare_arguments, png, record


def write(path, image, count):
    framed = record(image, label=1)
    with open(path, "wb") as records, open(path.with_suffix(".idx"), "w") as index:
        records.writelines(itertools.repeat(framed, count))
        index.writelines(f"{key}\t{key * len(framed)}\n" for key in range(count))
    return path


def measure(data, seed):
    """Seconds, and the peak memory in KiB, of a whole run of a tiny model."""
    arguments = compare_arguments(model="every_layer", data=data, batch=10, seed=seed)
    began = time.perf_counter()
    with subprocess.Popen(["zooparity", *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - began, usage.ru_maxrss


def main(folder):
    print("| Record | Records in 5 GB | Time, large / small | Peak memory, large / small |")
    for side in (190, 32):
        image = png(1, side)
        count = 5 * 10**9 // len(image)
        files = [write(folder / "small.rec", image, 100), write(folder / "large.rec", image, count)]
        os.sync()
        pairs = [[measure(file, seed) for file in files] for seed in range(21)]
        ratios = [statistics.median(large[i] / small[i] for small, large in pairs) for i in (0, 1)]
        print(f"| {len(image) // 1000} kB | {count:,} | {ratios[0]:.2f} | {ratios[1]:.2f} |")
        for file in files:
            file.unlink()
            file.with_suffix(".idx").unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
