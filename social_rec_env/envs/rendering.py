"""RGB frames of the network, coloured by profile, beside the cumulative regret or reward."""

from typing import Any, cast

import networkx as nx
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import sparse

from social_rec_env.simulation.nonstationarity import SocialState
from social_rec_env.social.influence import Influence
from social_rec_env.utils.arrays import Array
from social_rec_env.worlds.world import World

MAX_RENDERED_USERS = 200
MAX_RENDERED_EDGES = 600

_FIGURE_INCHES, _DPI = (7.2, 3.6), 100
# Axes rectangles are (left, bottom, width, height), as fractions of the figure.
_NETWORK_RECT = (0.01, 0.02, 0.53, 0.88)
_SCORE_RECT = (0.64, 0.14, 0.33, 0.76)
_SHORT_SCORE_RECT = (0.66, 0.13, 0.31, 0.22)
_SCATTER_RECT = (0.66, 0.52, 0.31, 0.38)
_TITLE_SIZE = 11
_CURVE_COLOUR = "#0072B2"
_SERVED_OUTLINE_WIDTH, _DEFAULT_OUTLINE_WIDTH = 3.0, 0.5
_TOTAL_NODE_AREA, _MIN_NODE_AREA, _MAX_NODE_AREA = 4000, 20, 160  # In square points.
_MAX_SATURATION, _BRIGHTNESS = 0.85, 0.95
_SCATTER_MARGIN, _SCORE_MARGIN = 1.15, 1.05
_MIN_STEP_AXIS_LIMIT = 10


class Renderer:
    """Renders frames of one world. A large network is represented by a connected subgraph.

    With recommendation influence (`pull`), a third panel is a scatter plot of the profiles.

    Args:
        world: Provides the network and the inherent profiles.
        scored_by: The name of the plotted score.
    """

    def __init__(self, world: World, scored_by: str) -> None:
        self._score_name = scored_by
        self._users = _select_rendered_users(sparse.csr_array(world.influence.weights))
        self._positions = self._compute_layout(world.influence)
        # The hue is a profile's angle in the principal plane of the inherent profiles.
        self._plane = _compute_principal_plane(world.profiles[self._users])
        self._figure = Figure(figsize=_FIGURE_INCHES, dpi=_DPI)
        self._canvas = cast(Any, FigureCanvasAgg(self._figure))
        self._edges = LineCollection([], colors="0.8", linewidths=0.6, zorder=1)
        self._nodes = self._add_network_panel(world.n_users)
        self._score_axes = self._figure.add_axes(
            _SHORT_SCORE_RECT if world.pull else _SCORE_RECT, xlabel="step"
        )
        self._score_axes.spines[["top", "right"]].set_visible(False)
        self._score_axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        (self._score_line,) = self._score_axes.plot([], [], color=_CURVE_COLOUR)
        self._animated_artists: list[Artist] = [self._nodes, self._score_axes]
        self._scatter = self._add_scatter_panel() if world.pull else None
        for artist in self._animated_artists:
            artist.set_animated(True)
        self._drawn_influence: Influence | None = None

    def render_frame(
        self, state: SocialState, scores: list[float], served_users: Array | None = None
    ) -> Array:
        """Render the current state.

        Args:
            state: Provides the links of P(t), and the profiles. A node's saturation increases with
                its profile's norm.
            scores: The cumulative score after 0, 1, ... steps.
            served_users: The (k,) users who get a thick outline.

        Returns:
            A (360, 720, 3) uint8 array.
        """
        if state.influence is not self._drawn_influence:
            self._draw_background(state.influence)
        profiles = state.profiles[self._users]
        points = profiles @ self._plane if self._scatter is None else self._project_pca(profiles)
        colours: Any = _compute_colours(points)
        self._nodes.set_facecolor(colours)
        is_served = np.isin(self._users, [] if served_users is None else served_users)
        outline_widths = np.where(is_served, _SERVED_OUTLINE_WIDTH, _DEFAULT_OUTLINE_WIDTH)
        self._nodes.set_linewidth(outline_widths.tolist())
        if self._scatter is not None:
            self._scatter.set(offsets=points, facecolor=colours)
            limit = _SCATTER_MARGIN * np.abs(points).max() or 1
            self._scatter.axes.set(xlim=(-limit, limit), ylim=(-limit, limit))
        step = len(scores) - 1
        self._score_line.set_data(np.arange(step + 1), scores)
        self._score_axes.set(
            xlim=(0, max(step, _MIN_STEP_AXIS_LIMIT)),
            ylim=(_SCORE_MARGIN * min(scores), _SCORE_MARGIN * max(scores) or 1),
        )
        title = f"Total {self._score_name}: {scores[-1]:,.1f}"
        self._score_axes.set_title(title, size=_TITLE_SIZE)
        self._canvas.restore_region(self._background)
        for artist in self._animated_artists:
            self._figure.draw_artist(artist)
        return np.array(self._canvas.buffer_rgba())[:, :, :3].copy()

    def _draw_background(self, influence: Influence) -> None:
        """Draw the edges and the titles, which are blitted for as long as the graph is the same."""
        edges = _list_strongest_edges(self._get_subgraph(influence))
        self._edges.set_segments(list(self._positions[edges]))
        self._canvas.draw()
        self._background = self._canvas.copy_from_bbox(self._figure.bbox)
        self._drawn_influence = influence

    def _get_subgraph(self, influence: Influence) -> sparse.csr_array:
        return sparse.csr_array(influence.weights[self._users][:, self._users])

    def _compute_layout(self, influence: Influence) -> Array:
        """Return the (nodes, 2) positions, which stay fixed if the graph changes."""
        graph = nx.empty_graph(len(self._users))
        graph.add_edges_from(_list_strongest_edges(self._get_subgraph(influence)).tolist())
        layout = nx.spring_layout(graph, seed=0, weight=None)
        return np.array([layout[node] for node in graph])

    def _add_network_panel(self, n_users: int) -> PathCollection:
        """Return the nodes of a new panel that shows the network."""
        node_count = len(self._users)
        axes = self._figure.add_axes(_NETWORK_RECT)
        axes.set_axis_off()
        suffix = f" ({node_count} of {n_users:,} users)" if node_count < n_users else ""
        axes.set_title(f"Colour shows profile{suffix}", size=_TITLE_SIZE)
        axes.add_collection(self._edges, autolim=False)
        area = float(np.clip(_TOTAL_NODE_AREA / node_count, _MIN_NODE_AREA, _MAX_NODE_AREA))
        x, y = self._positions.T
        return axes.scatter(x, y, s=area, edgecolors="0.25", zorder=2)

    def _add_scatter_panel(self) -> Any:
        """Return the points of a new panel that plots the profiles."""
        axes = self._figure.add_axes(_SCATTER_RECT)
        axes.set_title("Centred profiles (PCA)", size=_TITLE_SIZE)
        axes.tick_params(labelsize=8)
        axes.locator_params(nbins=4)
        self._score_axes.yaxis.set_major_locator(MaxNLocator(3))
        self._animated_artists.append(axes)
        return axes.scatter([], [], s=16, edgecolors="0.25", lw=0.3)

    def _project_pca(self, profiles: Array) -> Array:
        """Return coordinates in the current principal plane, since `pull` creates new clusters."""
        centered = profiles - profiles.mean(axis=0)
        plane = _compute_principal_plane(centered)
        # Procrustes alignment with the fixed plane prevents sign flips between frames.
        left, _, right = np.linalg.svd(plane.T @ self._plane)
        return centered @ plane @ left @ right


def _compute_principal_plane(profiles: Array) -> Array:
    """Return the top two right singular vectors, as (d, 2) columns padded with zeros."""
    plane = np.zeros((profiles.shape[1], 2))
    directions = np.linalg.svd(profiles, full_matrices=False)[2][:2]
    plane[:, : len(directions)] = directions.T
    return plane


def _compute_colours(points: Array) -> Array:
    x, y = points.T
    norms = np.hypot(x, y)
    hue = np.arctan2(y, x) / (2 * np.pi) % 1
    saturation = np.minimum(norms / (norms.mean() or 1), 1) * _MAX_SATURATION
    return hsv_to_rgb(np.column_stack([hue, saturation, np.full(len(x), _BRIGHTNESS)]))


def _select_rendered_users(adjacency: sparse.csr_array) -> Array:
    """Return users in breadth-first order from the one with the highest out-degree."""
    n_users = adjacency.shape[0]
    if n_users <= MAX_RENDERED_USERS:
        return np.arange(n_users)
    root = int(np.diff(adjacency.indptr).argmax())
    reachable = sparse.csgraph.breadth_first_order(adjacency, root, return_predecessors=False)
    padding = np.setdiff1d(np.arange(MAX_RENDERED_USERS), reachable)
    return np.concatenate([reachable, padding])[:MAX_RENDERED_USERS]


def _list_strongest_edges(adjacency: sparse.csr_array) -> Array:
    """Return the (edges, 2) endpoints of the strongest undirected edges."""
    edges = sparse.triu(adjacency + adjacency.T, k=1).tocoo()
    # Ties are broken by pair, so that an edge does not flicker when other edges change.
    tie_breakers = np.random.default_rng(0).random(adjacency.shape)[edges.row, edges.col]
    selected = np.lexsort((tie_breakers, -edges.data))[:MAX_RENDERED_EDGES]
    return np.column_stack([edges.row[selected], edges.col[selected]])
