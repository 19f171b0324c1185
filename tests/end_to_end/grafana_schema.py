"""Checks a dashboard against Grafana's schema, in the form of the Foundation SDK's typed models.

Grafana generates those models from the schema. The SDK reads JSON into them without checking it, so
this walks their annotations.
"""

import enum
import importlib
import inspect
import re
import types
import typing
from functools import cache

from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models import dashboard, prometheus


@cache
def members(model):
    """The type of each of its keys in JSON, and the keys that it must have."""
    hints = typing.get_type_hints(model)
    # A member that the constructor does not take is a constant.
    for name in hints.keys() - inspect.signature(model).parameters.keys():
        hints[name] = typing.Literal[getattr(model(), name)]
    source = inspect.getsource(model.to_json)
    required = dict(re.findall(r'"(\w+)": self\.(\w+)', source))
    optional = dict(re.findall(r'payload\["(\w+)"\] = self\.(\w+)', source))
    return {key: hints[name] for key, name in (required | optional).items()}, set(required)


def problems(value, kind, path):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Union:
        attempts = [list(problems(value, each, path)) for each in arguments]
        # The alternative that fitted furthest in says the most.
        if all(attempts):
            yield from max(attempts, key=lambda found: min(each.count("/") for each in found))
    elif origin is typing.Literal:
        if value not in arguments:
            yield f"{path}: {value!r} is none of {arguments}"
    elif origin is list and isinstance(value, list):
        for index, item in enumerate(value):
            yield from problems(item, arguments[0], f"{path}/{index}")
    elif origin is dict and isinstance(value, dict):
        for key, item in value.items():
            yield from problems(item, arguments[1], f"{path}/{key}")
    elif isinstance(kind, enum.EnumType):
        yield from problems(value, typing.Literal[tuple(each.value for each in kind)], path)
    elif kind is Dataquery:
        # Every query here is one of Prometheus.
        yield from problems(value, prometheus.Dataquery, path)
    elif hasattr(kind, "to_json") and isinstance(value, dict):
        yield from problems_of_model(value, kind, path)
    elif kind is not object and type(value) not in ({int, float} if kind is float else {kind}):
        yield f"{path}: {value!r:.40} is no {kind}"


def problems_of_model(value, model, path):
    kinds, required = members(model)
    for key in required - set(value):
        yield f"{path}/{key}: is missing"
    for key, item in value.items():
        if key in kinds:
            yield from problems(item, kinds[key], f"{path}/{key}")
        else:
            yield f"{path}/{key}: is unknown"
    if model is dashboard.Panel:
        yield from problems_of_plugin(value, path)


def problems_of_plugin(panel, path):
    """A panel's type decides what its options and its custom settings may be."""
    try:
        plugin = importlib.import_module(f"grafana_foundation_sdk.models.{panel['type']}")
    except ImportError:
        yield f"{path}/type: is unknown"
        return
    if "options" in panel:
        yield from problems(panel["options"], plugin.Options, f"{path}/options")
    settings = members(dashboard.FieldConfig)[0].copy()
    config = panel.get("fieldConfig", {})
    custom = getattr(plugin, "FieldConfig", types.NoneType)
    if "custom" in config.get("defaults", {}):
        yield from problems(config["defaults"]["custom"], custom, f"{path}/custom")
    if custom is not types.NoneType:
        settings |= {f"custom.{key}": kind for key, kind in members(custom)[0].items()}
    for override in config.get("overrides", []):
        for setting in override["properties"]:
            place = f"{path}/overrides/{setting['id']}"
            if setting["id"] in settings:
                yield from problems(setting["value"], settings[setting["id"]], place)
            else:
                yield f"{place}: is unknown"


def problems_of_dashboard(model):
    return list(problems(model, dashboard.Dashboard, ""))
