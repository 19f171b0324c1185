"""Writes each dashboard as the JSON that Grafana is provisioned with."""

import argparse
import json
from pathlib import Path

import ad_hoc
import fleet
import model
import overview
import service
from grafana_foundation_sdk.cog.encoder import JSONEncoder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path(__file__).resolve().parents[1] / "dashboards"
    )
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for build in (overview.build, model.build, ad_hoc.build, service.build, fleet.build):
        dashboard = build().build()
        # Grafana's links to a single panel go by its number.
        for number, panel in enumerate(dashboard.panels or [], start=1):
            panel.id_val = number
        text = json.dumps(dashboard, cls=JSONEncoder, indent=2, sort_keys=True)
        (folder / f"{dashboard.uid}.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
