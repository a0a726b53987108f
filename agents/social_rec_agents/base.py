"""The agents' base classes: the step counter, the random generator and the belief."""

import abc
import functools
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Unpack, override

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import ndtr

from social_rec_agents.action_selection import Offer, PerUserUCB
from social_rec_agents.beliefs import Belief, make_belief
from social_rec_agents.beliefs.belief import BeliefWrapper
from social_rec_agents.beliefs.clicks import ClickBelief
from social_rec_agents.beliefs.empirical_bayes import EmpiricalBayesBelief, NetworkFamily
from social_rec_agents.beliefs.factory import validate_briefing
from social_rec_agents.beliefs.hierarchical import HierarchicalBelief
from social_rec_agents.beliefs.options import BeliefOptions, expand_options, resolve_options
from social_rec_agents.feedback_rows import iterate_batches, validate_feedback
from social_rec_env.catalogs import FiniteCatalog
from social_rec_env.interfaces import Briefing, Feedback, Request
from social_rec_env.utils.arrays import Array, iterate_row_slices
from social_rec_env.utils.seeding import Stream, make_generator
from social_rec_env.utils.validation import validate_integer

type SearchSpace = dict[str, tuple[float, float] | list[Any]]
type Observation = ArrayLike | Mapping[str, ArrayLike]

_MIN_VARIANCE = 1e-100  # Avoids 0 / 0 for a zero item vector without noise.
_SLATE_DEPENDENT_METHODS = ("act", "choose", "observe", "learn")


class BaseAgent(abc.ABC):
    """An agent that validates its calls and counts steps.

    A subclass implements `choose`, and `learn_feedback` or `learn`.
    `reset` is called after the outermost constructor returns, so an override of `reset` may use
    attributes that are set after `super().__init__`.

    Args:
        briefing: The result of `social_rec_env.briefing(env)`.
        seed: Seeds `rng` at every reset. None uses fresh entropy.

    Attributes:
        catalog: The briefing's catalog.
        rng: The agent's random generator.
        step: The number of steps observed since the last reset.
        serves_requests: Set this class attribute to True if `choose` acts for `self.offer`, and so
            supports arrivals and candidates.
        serves_slates: Set this class attribute to True if `choose` returns slates, as the methods
            of `self.offer` do, and the agent learns from their rows. A subclass that overrides
            `act`, `choose`, `observe` or `learn` does not inherit it.
        search_space: For each parameter to tune, a (low, high) range on a log scale or a list.

    Raises:
        ValueError: `briefing` or `seed` is invalid, a wrapper changes the env's actions or ratings,
            or the task requires `serves_requests` or `serves_slates`, which is False.
    """

    serves_requests = serves_slates = False
    search_space: ClassVar[SearchSpace] = {}

    _observation: Observation | None
    _offer: Offer | None

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if cls.serves_slates and not _declares_slate_support(cls):
            cls.serves_slates = False
        cls.__init__ = _wrap_constructor(cls, cls.__init__)  # pyrefly: ignore[method-assign]

    def __init__(self, briefing: Briefing, *, seed: int | None = None) -> None:
        validate_briefing(briefing)
        task = briefing.task
        if task.has_requests and not self.serves_requests:
            raise ValueError(
                f"{type(self).__name__} has serves_requests=False, but the task has "
                f"arrivals={task.arrivals} and candidates={task.candidates}; make its choose() act "
                "for self.offer, and set serves_requests = True"
            )
        if task.slate_size is not None and not self.serves_slates:
            raise ValueError(
                f"{type(self).__name__} has serves_slates=False, but the task has "
                f"slate_size={task.slate_size}; an agent may set serves_slates = True if its "
                "choose() returns slates, as self.offer.select_top(scores, self.rng) does"
            )
        self.briefing, self.catalog = briefing, briefing.catalog
        self.seed = None if seed is None else validate_integer("seed", seed, low=0)
        self._is_initializing = True
        self._reset_state()

    def reset(self) -> None:
        """Discard everything learned, reseed `rng` and return to step 0."""
        if not self._is_initializing:  # Keep the state that a subclass's constructor has set.
            self._reset_state()

    def act(self, observation: Observation | None = None) -> Array:
        """Choose an item or a slate for each served user. All learning happens in `observe`.

        Args:
            observation: The env's latest observation. It is required only at step 0 of a task with
                arrivals or candidates; later it defaults to the one passed to `observe`.

        Returns:
            An element of the env's action space.

        Raises:
            RuntimeError: `step` has reached the briefing's horizon.
            ValueError: `observation` does not contain a valid request.
        """
        horizon = self.briefing.horizon
        if horizon is not None and self.step >= horizon:
            raise RuntimeError(
                f"act() was called at step {self.step}, but horizon={horizon}; call the agent's "
                "reset() before the next episode"
            )
        if self.briefing.task.has_requests:
            self._record_request(observation)
        return self.choose()

    def observe(self, action: Array, observation: Observation) -> None:
        """Learn from one step and increment `step`. If this raises, the agent is unchanged.

        Args:
            action: Any valid action, not necessarily the one that `act` returned.
            observation: The observation that `env.step(action)` returned.

        Raises:
            RuntimeError: The task has arrivals or candidates, and the calls to `act` do not
                determine which request `action` answers.
            ValueError: `action` or `observation` is invalid.
        """
        self.learn(action, self._parse_ratings(observation))
        self._finish_step(observation)

    def defer_feedback(self, action: Array, observation: Observation) -> Feedback:
        """Increment `step` as `observe` does, but return the step's rows instead of learning.

        Args:
            action: The action that was played.
            observation: The observation that `env.step(action)` returned.

        Returns:
            The rows to pass to `observe_feedback` after the delay.

        Raises:
            RuntimeError: As for `observe`.
            ValueError: `action` or `observation` is invalid.
        """
        feedback = self.make_feedback(action, self._parse_ratings(observation))
        self._finish_step(observation)
        return feedback

    def observe_feedback(self, feedback: Feedback) -> None:
        """Learn from any rows without changing `step`: a warm start, or delayed feedback.

        The rows are learned in order, one step's worth at a time, so a log leaves the model in the
        state that playing its steps would. If this raises, the agent is unchanged.

        Args:
            feedback: Any number of rows, in which a user may repeat. With `items`, its `vectors`
                may be None. Only agents with a `belief` use `noise_std`.

        Raises:
            NotImplementedError: A subclass overrides `learn` but not `learn_feedback`.
            ValueError: `feedback` is invalid, or the agent models profiles that change over time.
        """
        self._validate_feedback_support()
        feedback = validate_feedback(feedback, self.briefing)
        users_per_step = self.briefing.task.count_served_users(self.briefing.n_users)
        for batch, served_count in iterate_batches(feedback, users_per_step, self._served_count):
            self.learn_feedback(batch)
            self._served_count = served_count % users_per_step
            if served_count == users_per_step:
                self.advance_model()

    @abc.abstractmethod
    def choose(self) -> Array:
        """Select the action of the current step. `act` calls this.

        Returns:
            An element of the env's action space, such as the result of `self.offer.best`.
        """

    def learn(self, action: Array, ratings: Array) -> None:
        """Update with one step's responses, or raise and change nothing. `observe` calls this.

        Args:
            action: The action that was played, not yet validated.
            ratings: The served users' (k,) ratings or clicks, or (k * K,) with slates.
        """
        self.learn_feedback(self.make_feedback(action, ratings))
        self.advance_model()

    def learn_feedback(self, feedback: Feedback) -> None:
        """Update with rows, or raise and change nothing. `learn` and `observe_feedback` call this.

        Args:
            feedback: Valid rows of at most one step, in which a user repeats only within a slate.

        Raises:
            NotImplementedError: The subclass does not override this method.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement learn_feedback(feedback)")

    def advance_model(self) -> None:  # noqa: B027
        """Advance a model that depends on time. This follows each step's worth of rows."""

    @property
    def offer(self) -> Offer:
        """The users to serve at the current step, and the items available to each."""
        if self._offer is None:
            task = self.briefing.task
            request = task.request(self._observation, self.briefing.n_users)
            self._offer = Offer(
                request, self.catalog, serves_all_users=task.arrivals is None, task=task
            )
        return self._offer

    def make_feedback(self, action: Array, ratings: Array) -> Feedback:
        """Validate the arguments of `learn`, and combine them with the current request.

        Args:
            action: The action that was played.
            ratings: The served users' (k,) ratings or clicks, or (k * K,) with slates.

        Returns:
            One row for each served user, or for each slate position that may have been examined.

        Raises:
            ValueError: `action` or `ratings` does not match the request.
        """
        return self.briefing.task.make_feedback(action, ratings, self.offer.request, self.catalog)

    @cached_property
    def per_user_ucb(self) -> PerUserUCB:
        """The per-user UCB maximizer, cached because it holds a table of the catalog."""
        n_served = self.briefing.task.count_served_users(self.briefing.n_users)
        return PerUserUCB(self.catalog, n_served)

    @property
    def visits_per_step(self) -> float:
        """The expected number of visits per step of a user who is currently served."""
        task, n_users = self.briefing.task, self.briefing.n_users
        if task.activity is None:
            return task.count_served_users(n_users) / n_users
        return min(1.0, float(task.activity[self.offer.request.users].sum()))

    def _reset_state(self) -> None:
        self.rng = make_generator(self.seed, Stream.AGENT)
        self.step = 0
        self._observation = self._offer = None
        self._pending_request_count = 0
        self._served_count = 0  # The users of the step that `observe_feedback` left incomplete.

    def _parse_ratings(self, observation: Observation) -> Array:
        task = self.briefing.task
        if task.has_requests:
            self._validate_call_order()
        return task.ratings(observation)

    def _finish_step(self, observation: Observation) -> None:
        self.step += 1
        if self.briefing.task.has_requests:
            self._observation, self._offer = observation, None
            self._pending_request_count = 0

    def _validate_feedback_support(self) -> None:
        """Raise if `observe_feedback` would learn differently from `observe`."""
        for agent_class in type(self).__mro__:
            if "learn_feedback" in vars(agent_class):
                return
            if "learn" in vars(agent_class):
                raise NotImplementedError(
                    f"{agent_class.__name__} overrides learn(), which observe_feedback() cannot "
                    "call; override learn_feedback(feedback) instead"
                )

    def _record_request(self, observation: Observation | None) -> None:
        """Make the request in `observation` current, and count it unless it repeats the last."""
        previous_request = self.offer.request if self._pending_request_count else None
        if observation is not None:
            self._observation, self._offer = observation, None
        request = self.offer.request
        if previous_request is None or not _are_requests_equal(previous_request, request):
            self._pending_request_count += 1

    def _validate_call_order(self) -> None:
        if self._observation is None:
            raise RuntimeError(
                f"observe() was called at step {self.step} before act(observation), so the users "
                "and candidates of the action are unknown; first pass act() the observation that "
                "env.reset() returned"
            )
        if self._pending_request_count > 1:
            raise RuntimeError(
                f"act() was called for {self._pending_request_count} different requests without "
                "observe() in between, so this feedback could be attributed to the wrong user; "
                "call observe() after each env.step() and before the next act(), or reset() the "
                "agent"
            )

    def _finish_initialization(self) -> None:
        self.reset()
        self._is_initializing = False


def _declares_slate_support(agent_class: type) -> bool:
    """Return whether `serves_slates` is declared at or below each method that handles actions."""
    for ancestor in agent_class.__mro__:
        if "serves_slates" in vars(ancestor):
            return True
        if not vars(ancestor).keys().isdisjoint(_SLATE_DEPENDENT_METHODS):
            break
    return False


def _are_requests_equal(first: Request, second: Request) -> bool:
    if not np.array_equal(first.users, second.users):
        return False
    if first.candidates is None or second.candidates is None:
        return first.candidates is second.candidates
    return np.array_equal(first.candidates, second.candidates)


def _wrap_constructor(agent_class: type, constructor: Callable[..., None]) -> Callable[..., None]:
    """Return a wrapper that finishes the initialization if `constructor` is the outermost one."""

    @functools.wraps(constructor)
    def initialize_agent(agent: BaseAgent, /, *args: Any, **keywords: Any) -> None:
        constructor(agent, *args, **keywords)
        if type(agent) is agent_class:
            agent._finish_initialization()

    return initialize_agent


class LearningAgent(BaseAgent):
    """An agent that maintains a posterior, `belief`. A subclass implements only `choose`.

    `ThompsonSampling` is the shortest example.

    Args:
        briefing: The result of `social_rec_env.briefing(env)`.
        seed: Seeds `rng` at every reset. None uses fresh entropy.
        **options: The prior and solver keywords of `make_belief`.

    Attributes:
        uses_variances: Set this class attribute to True if `choose` calls `belief.covariances()`,
            to select a solver for which that is fast.
        doubts: Set this class attribute to True to test the briefing for misspecification against
            the ratings.
        models_dynamics: False if `create_belief` ignores the briefing's `start` and `pull`.
        tracks_changes: Set this class attribute to True to detect drift and change points from
            the prediction errors, and track them.
        options_type: The `TypedDict` of the belief keywords that the agent accepts.

    Raises:
        TypeError: A keyword is not in `options_type`.
        ValueError: An argument is invalid, or the world is too large for the solver.
    """

    uses_variances = False
    doubts = False
    tracks_changes = False
    models_dynamics = True
    options_type: ClassVar[type] = BeliefOptions

    @expand_options
    def __init__(
        self,
        briefing: Briefing,
        *,
        seed: int | None = None,
        **options: Unpack[BeliefOptions],
    ) -> None:
        super().__init__(briefing, seed=seed)
        self.belief_options = resolve_options(options, self.options_type)

    @cached_property
    def belief(self) -> Belief:
        """The posterior over the current profiles. Its `repr` shows the active solver."""
        return self.create_belief()

    def create_belief(self) -> Belief:
        """Build the belief. This is called at construction and at every reset.

        Returns:
            The belief at step 0.
        """
        return make_belief(
            self.briefing,
            self.rng,
            variances=self.uses_variances,
            doubts=self.doubts,
            tracks_changes=self.tracks_changes,
            **self.belief_options,
        )

    @override
    def learn_feedback(self, feedback: Feedback) -> None:
        self.belief.condition(feedback)

    @override
    def advance_model(self) -> None:
        self.belief.advance()

    def predict_rewards(self, users: Array, items: Array) -> Array:
        """Predict responses from the posterior, as the reward model of an off-policy estimator.

        Args:
            users: The (k,) user indices, which may repeat.
            items: The (k, c) item indices in a finite catalog.

        Returns:
            The (k, c) expected ratings, or click probabilities.

        Raises:
            ValueError: The catalog is not finite.
        """
        if not isinstance(self.catalog, FiniteCatalog):
            raise ValueError(f"predict_rewards() requires a finite catalog, got {self.catalog!r}")
        belief, task = self.belief, self.briefing.task
        is_probit = isinstance(belief, ClickBelief | HierarchicalBelief)
        rewards = np.empty(items.shape)
        for rows in iterate_row_slices(len(users), items.shape[1] * self.briefing.n_features):
            query = users[rows], self.catalog.items.take(items[rows], 0), items[rows]
            if is_probit:
                means, variances = belief.predict(*query)
                stds = np.sqrt(variances + self.briefing.noise_std**2 + _MIN_VARIANCE)
                rewards[rows] = ndtr((means - task.click_threshold) / stds)
            else:
                rewards[rows] = belief.predict_mean_ratings(*query)
        return rewards

    @property
    def estimate(self) -> Array:
        """The (n, d) posterior mean of the current profiles U(t)."""
        return self.belief.mean()

    @property
    def inherent_estimate(self) -> Array:
        """The (n, d) posterior mean of the inherent profiles U0.

        Raises:
            AttributeError: The belief does not model the network.
        """
        try:
            return self.belief.compute_inherent_mean()
        except AttributeError:
            raise AttributeError(
                f"inherent_estimate requires a belief that models the network, got {self.belief!r}"
            ) from None

    @property
    def alpha_estimate(self) -> float | Array | None:
        """The learned alpha, or else the briefing's; None if the network is not modeled."""
        belief = self.belief
        while isinstance(belief, BeliefWrapper) and not isinstance(belief, EmpiricalBayesBelief):
            belief = belief.current
        if not isinstance(belief, EmpiricalBayesBelief):
            return self.briefing.alpha
        family = belief.family
        return (
            family.compute_alpha(belief.parameters) if isinstance(family, NetworkFamily) else None
        )

    @override
    def _validate_feedback_support(self) -> None:
        super()._validate_feedback_support()
        start, pull = self.briefing.start, self.briefing.pull
        if self.models_dynamics and (start not in {None, "steady"} or pull):
            changes = "start='steady', pull=0" if pull else "start='steady'"
            raise ValueError(
                f"observe_feedback() requires stationary profiles, got {start=} and {pull=}: the "
                "rows do not say which step's profiles they measure. Pass each step to observe(), "
                f"or treat the profiles as constant with briefing.replace({changes})"
            )

    @override
    def _reset_state(self) -> None:
        super()._reset_state()
        if not self._is_initializing:
            self.belief = self.create_belief()

    @override
    def _finish_initialization(self) -> None:
        super()._finish_initialization()
        _ = self.belief  # Build it now, so that invalid options raise in the constructor.
