"""The dashboards' JSON against the schema that Grafana publishes."""

import json

import pytest
from dashboards import DASHBOARDS
from grafana_schema import problems_of_dashboard


@pytest.mark.parametrize("path", sorted(DASHBOARDS.iterdir()), ids=lambda path: path.stem)
def test_each_dashboard_fits_the_schema(path):
    assert problems_of_dashboard(json.loads(path.read_text())) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ('"gridPos"', '"gridPosition"'),
        ('"type": "stat"', '"type": "statistic"'),
        ('"instant": true', '"instant": "yes"'),
        ('"graphMode": "none"', '"graphMode": "off"'),
        ('"lineInterpolation": "stepAfter"', '"lineInterpolation": "steps"'),
        ('"id": "custom.cellOptions"', '"id": "custom.cellOption"'),
        ('"type": "color-background"', '"type": "colour-background"'),
        ('"fixedColor": "transparent"', '"fixedColor": 0'),
    ],
)
def test_the_check_finds_a_mistake_at_any_depth(right, wrong):
    text = (DASHBOARDS / "zooparity-overview.json").read_text()
    assert right in text
    assert problems_of_dashboard(json.loads(text.replace(right, wrong, 1)))
