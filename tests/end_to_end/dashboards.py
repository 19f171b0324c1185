"""The dashboards that we ship, filled from a real Prometheus."""

import json
import re

from prometheus import DEPLOY

DASHBOARDS = DEPLOY / "grafana/dashboards"
PASS, ACCEPTED, NO_VERDICT, OVER_BUDGET, FLAKY, AT_FAULT = 0, 1, 2, 2.5, 3, 4


class Dashboard:
    """Does with a dashboard's variables and queries what Grafana would."""

    def __init__(self, prometheus, name, **choices):
        self.prometheus = prometheus
        model = json.loads((DASHBOARDS / f"zooparity-{name}.json").read_text())
        self.panels = {panel["title"]: panel for panel in model["panels"] if panel["type"] != "row"}
        self.own_links = [
            link for each in [model, *model["panels"]] for link in each.get("links", [])
        ]
        self.variables = {}
        for variable in model["templating"]["list"]:
            options = self.options(variable["query"])
            assert options, variable["query"]
            choice = choices.pop(variable["name"], None)
            assert choice in [None, *options]
            default = options if variable["includeAll"] else options[:1]
            self.variables[variable["name"]] = [choice] if choice else default
        assert not choices

    def fill(self, query):
        """Grafana's format `regex`."""

        def alternatives(match):
            values = [
                re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", v) for v in self.variables[match[1]]
            ]
            return values[0] if len(values) == 1 else f"({'|'.join(values)})"

        reference = re.compile(r"\$\{(\w+):regex\}")
        assert "$" not in reference.sub("", query)
        return reference.sub(alternatives, query)

    def options(self, query):
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", self.fill(query)).groups()
        return self.prometheus.get(f"label/{label}/values", {"match[]": series})

    def ask(self, target):
        ask = self.prometheus.rows if target["instant"] else self.prometheus.history
        return ask(self.fill(target["expr"]))

    def rows(self, title, query=0):
        return self.ask(self.panels[title]["targets"][query])

    def links(self, title):
        """As (column, template)."""
        for override in self.panels[title]["fieldConfig"]["overrides"]:
            for setting in override["properties"]:
                if setting["id"] == "links":
                    yield override["matcher"]["options"], setting["value"][0]["url"]
