"""The plot of off-policy estimates against the true values."""

from collections.abc import Mapping

import numpy as np
lazy import pandas as pd
lazy from matplotlib.figure import Figure

from social_rec_env.bench.report.panel_grid import FigureWidth, PanelGrid, set_decimal_ticks


def plot_estimates(
    estimates: Mapping[str, pd.DataFrame],
    true_values: Mapping[str, float] | None = None,
    *,
    width: FigureWidth = None,
) -> Figure:
    """Plot each estimator's value and interval, in one panel for each policy.

    Args:
        estimates: The result of `estimate_policy_value`, by policy name.
        true_values: The result of `compute_true_policy_value`, by policy name.
        width: "column", "page" or inches, for print. The default size is for a screen.

    Returns:
        The matplotlib figure, whose panels have the same value axis.

    Raises:
        ValueError: `estimates` is empty, or `width` is invalid.
    """
    if not estimates:
        raise ValueError(f"estimates must have at least one policy, got {estimates!r}")
    grid = PanelGrid(list(estimates), width)
    for panel, (policy_name, frame) in zip(grid.panels, estimates.items(), strict=False):
        if panel is not grid.panels[0]:
            panel.sharex(grid.panels[0])
        for row, estimate in enumerate(frame.itertuples()):
            bounds = np.array([[estimate.ci_low], [estimate.ci_high]])
            widths = np.nan_to_num(np.abs(bounds - estimate.value))
            style = grid.assign_style(estimate.Index) | {"linestyle": "none"}
            panel.errorbar(estimate.value, row, xerr=widths, **style)
        if true_values and policy_name in true_values:
            grid.draw_reference_line(panel, "true value", true_values[policy_name])
        panel.set_yticks(range(len(frame)), frame.index, parse_math=False)
        panel.set_ylim(len(frame) - 0.5, -0.5)
        grid.set_axis_labels(panel, "mean reward, with 95% interval")
        set_decimal_ticks(panel.xaxis)
    return grid.finalize_figure()
