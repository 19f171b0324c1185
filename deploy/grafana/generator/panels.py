"""A dashboard's frame, its variables, and the kinds of panel, all in one style."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as schema
from grafana_foundation_sdk.models.prometheus import PromQueryFormat
from queries import plottable

# As in provisioning/datasources.
PROMETHEUS = schema.DataSourceRef(type_val="prometheus", uid="zooparity-prometheus")
FULL_WIDTH = 24
PAGES = {"Runs": "/", "Suites": "/suites", "Zoo": "/zoo", "New comparison": "/new"}

Setting = schema.DynamicConfigValue
Transformation = schema.DataTransformerConfig


def link(title: str, url: str) -> dashboard.DashboardLink:
    return dashboard.DashboardLink(title).type(schema.DashboardLinkType.LINK).url(url)


def link_to(title: str, path: str) -> dashboard.DashboardLink:
    """To one of the server's pages."""
    # Without :raw, Grafana would encode the address.
    return link(title, "${url:raw}" + path).target_blank(True)


def page(name: str, title: str, since: str) -> dashboard.Dashboard:
    """It links to the other dashboards, and to the server's own pages."""
    pages = choose_one("url", "", "zooparity_web_info").hide(schema.VariableHide.HIDE_VARIABLE)
    others = (
        dashboard.DashboardLink("zooparity")
        .type(schema.DashboardLinkType.DASHBOARDS)
        .tags(["zooparity"])
    )
    return (
        dashboard.Dashboard(f"zooparity: {title}")
        .uid(f"zooparity-{name}")
        .tags(["zooparity"])
        .with_variable(pages)
        .links([others, *(link_to(text, path) for text, path in PAGES.items())])
        .time(f"now-{since}", "now")
        .refresh("5m")
    )


def choose_one(
    label: str, scope: str, metric: str = "zooparity_side_passed"
) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .datasource(PROMETHEUS)
        .query(f"label_values({metric}{{{scope}}}, {label})")
        .refresh(schema.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(schema.VariableSort.ALPHABETICAL_ASC)
    )


def choose_many(label: str, scope: str) -> dashboard.QueryVariable:
    everything = schema.VariableOption(text=["All"], value=["$__all"])
    return choose_one(label, scope).multi(True).include_all(True).current(everything)


def rows(expression: str, name: str = "A") -> prometheus.Dataquery:
    """The present values as a table: Time, a column for each label, and Value."""
    query = prometheus.Dataquery().datasource(PROMETHEUS).ref_id(name).expr(expression)
    return query.instant().format(PromQueryFormat.TABLE)


def matrix(row: str, column: str) -> Transformation:
    """Gives each value of one label a row, and each value of another a column."""
    options = {"rowField": row, "columnField": column, "valueField": "Value", "emptyValue": "null"}
    return Transformation("groupingToMatrix", options=options)


def sort_by(column: str, *, descending: bool = False) -> Transformation:
    return Transformation("sortBy", options={"sort": [{"field": column, "desc": descending}]})


def steps(base: str, above: Mapping[float, str]) -> dashboard.ThresholdsConfig:
    rest = [schema.Threshold(value, color) for value, color in above.items()]
    thresholds = dashboard.ThresholdsConfig().mode(schema.ThresholdsMode.ABSOLUTE)
    return thresholds.steps([schema.Threshold(None, base), *rest])


def log_scale() -> common.ScaleDistributionConfig:
    return common.ScaleDistributionConfig().type(style.ScaleDistribution.LOG).log(10)


def threshold_line() -> common.GraphThresholdsStyleConfig:
    return common.GraphThresholdsStyleConfig().mode(style.GraphThresholdsStyleMode.LINE)


def legend() -> common.VizLegendOptions:
    options = common.VizLegendOptions().show_legend(True).display_mode(style.LegendDisplayMode.LIST)
    return options.placement(style.LegendPlacement.BOTTOM)


def number(title: str, expression: str, unit: str = "none", name: str = "__auto") -> stat.Panel:
    query = prometheus.Dataquery().datasource(PROMETHEUS).ref_id("A").expr(expression).instant()
    return (
        stat.Panel()
        .title(title)
        .datasource(PROMETHEUS)
        .with_target(query.legend_format(name))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(style.BigValueGraphMode.NONE)
        .thresholds(steps("text", {}))
        .unit(unit)
        .span(4)
        .height(4)
    )


def history(title: str, unit: str, lines: Mapping[str, str]) -> timeseries.Panel:
    """`lines` has an expression for each legend, in which {{name}} stands for a label."""
    panel = timeseries.Panel().title(title).datasource(PROMETHEUS).unit(unit).legend(legend())
    for index, (name, expression) in enumerate(lines.items()):
        query = prometheus.Dataquery().datasource(PROMETHEUS).ref_id(chr(ord("A") + index))
        panel.with_target(query.expr(expression).range().legend_format(name))
    return panel.line_interpolation(style.LineInterpolation.STEP_AFTER).span(12).height(8)


def log_history(title: str, name: str, expression: str) -> timeseries.Panel:
    return history(title, "sci", {name: plottable(expression)}).scale_distribution(log_scale())


@dataclass(frozen=True)
class Figure:
    """A table's column of numbers."""

    title: str
    expression: str
    settings: Sequence[Setting] = ()


def listing(title: str, columns: Sequence[str], *figures: Figure | str) -> table.Panel:
    """Shows `columns`, each a label or a figure's title. A bare expression gives labels alone."""
    # As text, a seed or a layer named "007" is not taken for a number.
    panel = table.Panel().title(title).datasource(PROMETHEUS).unit("string").filterable(True)
    titles = {}
    for index, figure in enumerate(figures):
        name = chr(ord("A") + index)
        if isinstance(figure, str):
            panel.with_target(rows(figure, name))
            continue
        panel.with_target(rows(figure.expression, name))
        panel.override_by_name(figure.title, list(figure.settings))
        titles[f"Value #{name}" if len(figures) > 1 else "Value"] = figure.title
    fields = {title: field for field, title in titles.items()}
    shown = [fields.get(column, column) for column in columns]
    arrangement = {
        "includeByName": dict.fromkeys(shown, True),
        "excludeByName": {},
        "indexByName": {field: index for index, field in enumerate(shown)},
        "renameByName": titles,
    }
    panel.with_transformation(Transformation("merge", options={}))
    panel.with_transformation(Transformation("organize", options=arrangement))
    return panel.span(FULL_WIDTH).height(8)
