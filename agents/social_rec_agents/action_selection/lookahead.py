"""The future value of an item, where recommendations influence the profiles (`pull`)."""

import numpy as np

from social_rec_agents.beliefs import Belief
from social_rec_env.interfaces import Briefing
from social_rec_env.interfaces.pull import has_uniform_pull
from social_rec_env.social import planning
from social_rec_env.social.dynamics import Dynamics
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_array_size

MAX_PLAN_STEPS = 100

INITIAL_BONUS = 7.0
"""The bonus at step 0, in posterior standard deviations. It is large because one user's rating
informs the shared profile, which determines the item that all users converge to."""

_RESTART_SWEEPS = 2
_EARLY_RESTART_INTERVAL, _LATE_RESTART_INTERVAL = 4, 20  # Before and after MAX_PLAN_STEPS / 2.

# Planning starts after d / 2 steps or a twentieth of the plan's length, whichever is fewer.
_FEATURES_PER_WARMUP_STEP, _PLAN_STEPS_PER_WARMUP_STEP = 2, 20


def describe_unplannable_task(briefing: Briefing) -> str:
    """Return why `Lookahead` cannot plan for the briefing's pull, or "" if there is no obstacle."""
    task = briefing.task
    if not briefing.pull or (has_uniform_pull(task) and task.candidates is None):
        return ""
    return (
        f"planning for pull={briefing.pull:g} requires every user to rate one item of the whole "
        f"catalog at each step, got arrivals={task.arrivals}, candidates={task.candidates}, "
        f"feedback={task.feedback!r} and slate_size={task.slate_size}"
    )


class Lookahead:
    """A receding-horizon plan for the posterior mean, improved by one sweep at each step.

    A plan is only a local optimum, so a periodic restart replaces it if that has a higher value.
    There is no plan during the first few steps, when the posterior mean is uninformative.

    Args:
        briefing: The env's briefing, which must include the graph.

    Raises:
        ValueError: The plan would exceed the array size limit.
    """

    def __init__(self, briefing: Briefing) -> None:
        self._briefing = briefing
        self._plan_steps = min(briefing.horizon or MAX_PLAN_STEPS, MAX_PLAN_STEPS)
        validate_array_size("a plan", self._plan_steps * briefing.n_users * briefing.n_features)
        self._warmup_steps = min(
            briefing.n_features / _FEATURES_PER_WARMUP_STEP,
            self._plan_steps / _PLAN_STEPS_PER_WARMUP_STEP,
        )
        self._dynamics: Dynamics | None = None
        self._planned_vectors: Array | None = None

    def compute_bonus_decay(self, step: int) -> float:
        """Return the fraction of the initial bonus that remains at `step`."""
        horizon = self._briefing.horizon
        return 1 - step / horizon if horizon else MAX_PLAN_STEPS / (MAX_PLAN_STEPS + step)

    def compute_future_value(
        self, belief: Belief, alpha: float | Array, step: int, rng: np.random.Generator
    ) -> Array:
        """Update the plan, and differentiate its later rewards. Call this once per step.

        Args:
            belief: The posterior, which must model the inherent profiles.
            alpha: The weight of the inherent profiles: a number or (n,).
            step: The current step.
            rng: Breaks the planner's ties.

        Returns:
            The (n, d) gradient of the later steps' reward with respect to this step's item vectors.
        """
        briefing, dynamics = self._briefing, self._get_dynamics(alpha)
        profiles = belief.mean()
        if step < self._warmup_steps:
            return np.zeros(profiles.shape)
        n_steps = self._plan_steps
        if briefing.horizon:
            n_steps = min(n_steps, briefing.horizon - step)
        inherent_profiles = belief.compute_inherent_mean()
        problem = (dynamics, briefing.catalog, inherent_profiles, profiles, n_steps, rng)
        plans = []
        if self._planned_vectors is not None:
            plans.append(planning.plan(*problem, start=self._planned_vectors, sweeps=1))
        interval = _EARLY_RESTART_INTERVAL if step < MAX_PLAN_STEPS / 2 else _LATE_RESTART_INTERVAL
        if self._planned_vectors is None or step % interval == 0:
            plans.append(planning.plan(*problem, sweeps=_RESTART_SWEEPS))
        vectors = max(plans, key=lambda plan: plan.value).vectors
        self._planned_vectors = vectors[1:] if len(vectors) > 1 else None
        return planning.compute_future_values(dynamics, vectors)[0]

    def _get_dynamics(self, alpha: float | Array) -> Dynamics:
        """Return the cached dynamics, rebuilt if `alpha` has changed."""
        if self._dynamics is None or not np.array_equal(alpha, self._dynamics.alpha):
            briefing = self._briefing
            assert briefing.influence is not None
            pull = briefing.pull or 0.0
            self._dynamics = Dynamics(briefing.influence, alpha, str(briefing.start), pull)
        return self._dynamics
