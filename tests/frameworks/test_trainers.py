"""`python -m zooparity.torch` on scripts that leave their loop to a trainer.

It needs PyTorch, transformers, accelerate, lightning and this project's client, and the `zooparity`
on the PATH. Nothing is downloaded.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch


@pytest.mark.parametrize(
    ("package", "layer"), [("transformers", "transformer.h.0.mlp.c_fc"), ("lightning", "net.0")]
)
def test_a_trainer_is_audited_and_ends_with_the_same_weights(package, layer, tmp_path):
    pytest.importorskip(package)
    script = Path(__file__).with_name(f"train_with_{package}.py")
    subprocess.run([sys.executable, script, "plain"], cwd=tmp_path, check=True)
    audit = "-m", "zooparity.torch", "--steps=3", "--json=report.json"
    subprocess.run([sys.executable, *audit, script, "audited"], cwd=tmp_path, check=True)

    plain, audited = (torch.load(tmp_path / name) for name in ("plain", "audited"))
    torch.testing.assert_close(plain, audited, rtol=0, atol=0)
    report = json.loads((tmp_path / "report.json").read_text())
    for step in range(3):
        phases = {x["phase"] for x in report["audits"] if (x["step"], x["layer"]) == (step, layer)}
        assert {"PHASE_FORWARD", "PHASE_BACKWARD_WEIGHTS", "PHASE_UPDATE"} <= phases
