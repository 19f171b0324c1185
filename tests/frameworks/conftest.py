"""Checks against the frameworks themselves. Each file is skipped where its framework is absent."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "end_to_end"))
