import json
import re
import time
from pathlib import Path

import pytest
from driver import children, start_compare


def kilobytes(path, key):
    try:
        return int(re.search(rf"^{key}:\s+(\d+)", Path(path).read_text(), re.MULTILINE)[1])
    except (OSError, TypeError):
        return 0


@pytest.mark.full_size
@pytest.mark.parametrize(
    ("model", "batch", "most"), [("resnet50", 8, 3.5), ("densenet121", 10, 12)]
)
def test_two_cpu_sides_fit_in_so_many_gib(model, batch, most, tmp_path):
    """Shared memory counts once, by the machine's total; each process adds its own."""
    shared_before = kilobytes("/proc/meminfo", "Shmem")
    report = tmp_path / "report.json"
    client = start_compare(model=model, batch=batch, image_size=224, classes=1000, json=report)
    peak = 0
    while client.poll() is None:
        own = sum(
            kilobytes(f"/proc/{pid}/status", "RssAnon")
            for pid in [client.pid, *children(client.pid)]
        )
        peak = max(peak, own + kilobytes("/proc/meminfo", "Shmem") - shared_before)
        time.sleep(0.1)
    client.communicate()
    print(f"peak {peak / 2**20:.1f} GiB")
    assert json.loads(report.read_text())["verdict"] == "VERDICT_PASS"
    assert 2 < peak / 2**20 < most
