"""Charts of the latest run along the depth of its network."""

from grafana_foundation_sdk.builders import barchart, dashboard
from grafana_foundation_sdk.models import common as style
from panels import PROMETHEUS, legend, log_scale, matrix, rows, sort_by, steps, threshold_line
from queries import plottable

PHASES = ("forward", "backward_data", "backward_weights", "update")


def along_the_network(title: str, series: str) -> barchart.Panel:
    """A bar for each layer and side: the largest of its tensors' values."""
    # Positions are zero-padded, so places sort into the network's order.
    placed = f'label_join({plottable(series)}, "place", " ", "position", "layer")'
    return (
        barchart.Panel()
        .title(title)
        .datasource(PROMETHEUS)
        .with_target(rows(f"max by (place, side) ({placed})"))
        .with_transformation(sort_by("place"))
        .with_transformation(matrix("place", "side"))
        .unit("sci")
        .scale_distribution(log_scale())
        .orientation(style.VizOrientation.VERTICAL)
        .show_value(style.VisibilityMode.NEVER)
        .x_tick_label_rotation(-45)
        .x_tick_label_max_length(32)
        .x_tick_label_spacing(100)
        .legend(legend())
        .span(12)
        .height(10)
    )


def add_layer_charts(page: dashboard.Dashboard, scope: str) -> dashboard.Dashboard:
    page.with_row(dashboard.Row("By layer, in the last step"))
    for phase in PHASES:
        selector = f'{{{scope}, phase="{phase}"}}'
        page.with_panel(
            along_the_network(
                f"Divergence: {phase}", f"zooparity_layer_divergence_relative_l2{selector}"
            ).description(
                "Relative L2 distance from the baseline. The network magnifies rounding, so a "
                "large one is no fault. A layer that agrees to the bit has no bar."
            )
        )
        page.with_panel(
            along_the_network(f"Error / bound: {phase}", f"zooparity_layer_audit_ratio{selector}")
            .description("Each side against fp64 on its own inputs. Above 1 is a fault.")
            .thresholds(steps("green", {1: "red"}))
            .thresholds_style(threshold_line())
            .axis_soft_max(1)
        )
    return page
