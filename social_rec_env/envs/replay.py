"""The base class of the envs that replay implicit feedback."""

from collections.abc import Callable
from functools import partial
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike

from social_rec_env.catalogs import FiniteCatalog, compute_catalog_digest
from social_rec_env.envs.base import BaseEnv
from social_rec_env.interfaces import Briefing, Feedback, Outcome, Task
from social_rec_env.interfaces.env import EnvFingerprint
from social_rec_env.interfaces.replay_data import ReplayData
from social_rec_env.simulation.click_models import make_click_model, select_largest
from social_rec_env.simulation.requests import RequestSampler
from social_rec_env.social.influence import Influence
from social_rec_env.utils.arrays import Array, make_read_only
from social_rec_env.utils.digests import compute_digest
from social_rec_env.utils.validation import validate_integer

_NO_CLICK, _CLICK = make_read_only(np.zeros(1, np.float32)), make_read_only(np.ones(1, np.float32))


class ReplayEnv(BaseEnv):
    """Recommend one candidate to one user a step; the user clicks if it likes the item.

    ## Description
    Users are drawn uniformly from those with a like in the catalog, and a request sampler
    draws the candidates. No model generates the clicks, so the briefing has `follows_model=False`.
    `env.unwrapped.likes` is the ground truth, for evaluation only. With `slate_size=K` the user
    gets K candidates, and clicks the liked ones that it examines under `click_model`; the action
    and `ratings` then have K entries.

    ## Action space
    `MultiDiscrete` with one entry: a position among the c candidates. An invalid action raises
    `ValueError` and leaves the episode unchanged.

    ## Observation space
    A `Dict` of the next step's `users` (1,) and `candidates` (1, c), as indices, and the last
    step's click as `ratings` (1,), which is 0 at reset.

    ## Rewards
    1 for a liked item, and else 0. `info` holds the `regret` against the best candidate, and the
    `expected_reward`, which equals the reward unless `click_model="position"`. Policies are ranked
    by lift: their total reward over Random's expected total on the same offers
    (`outcome.random_reward`).

    ## Start and episode end
    `reset(seed=)` fixes the users, the candidates and their order, whatever the actions. An episode
    never terminates; it is truncated after `max_episode_steps`.

    ## Arguments
    - `likes`: the data, such as `read_likes` returns.
    - `candidates`: c, at least 2.
    - `make_request_sampler`: builds the `RequestSampler` of the protocol from the task.
    - `render_mode`: None.
    - `slate_size`, `click_model`, `examination_probabilities`: as for `Task`.
    """

    scored_by = "lift"

    def __init__(
        self,
        likes: ReplayData,
        candidates: int,
        make_request_sampler: Callable[[Task], RequestSampler],
        render_mode: None = None,
        *,
        slate_size: int | None = None,
        click_model: str = "independent",
        examination_probabilities: ArrayLike | None = None,
    ) -> None:
        if render_mode is not None:
            raise ValueError(f"render_mode must be None for a replay env, got {render_mode!r}")
        self._candidate_count = validate_integer("candidates", candidates, low=2)
        self.likes, self.description = likes, likes.account
        self._liked = likes.liked.sorted_indices()
        # The briefing shows the activity, so it must not depend on a user's number of likes.
        has_likes = np.diff(self._liked.indptr) > 0
        activity = None if has_likes.all() else has_likes
        task = Task(
            1,
            activity,
            self._candidate_count,
            feedback="click",
            slate_size=slate_size,
            click_model=click_model,
            examination_probabilities=examination_probabilities,
        )
        catalog = FiniteCatalog(likes.features)
        self._influence = Influence(likes.network)
        task.validate_sizes(len(has_likes), catalog)
        super().__init__(task, len(has_likes), catalog, make_request_sampler(task))
        self._click_model = make_click_model(task, len(has_likes), None) if slate_size else None

    @property
    @override
    def fingerprint(self) -> EnvFingerprint:
        """Digests of the data, and the seeds used so far, for `Training.of`."""
        likes_digest = compute_digest(self.likes.liked.indptr, self.likes.liked.indices)
        catalog_digest = compute_catalog_digest(self._catalog)
        return EnvFingerprint(catalog_digest, likes_digest, frozenset(self._reset_seeds))

    @classmethod
    @override
    def encode_keyword(cls, name: str, value: Any) -> Any:
        """Return the JSON form of a keyword, which may be the result of `read_likes`."""
        is_likes = isinstance(value, ReplayData)
        return value.to_json_value() if is_likes else super().encode_keyword(name, value)

    @override
    def get_full_briefing(self) -> Briefing:
        """Return the briefing at the highest `reveal` level. Agents get theirs from `briefing`."""
        n, d = self._influence.n_users, self._catalog.n_features
        return Briefing(
            reveal="model",
            n_users=n,
            n_features=d,
            catalog=self._catalog,
            action_space=self.task.make_action_space(n, self._catalog),
            horizon=None,
            noise_std=1.0,
            prior_mean=make_read_only(np.zeros(d)),
            prior_std=make_read_only(np.ones(d)),
            influence=self._influence,
            start="steady",
            dynamics="mean",
            task=self.task,
            follows_model=False,
        )

    @override
    def _reset_state(self) -> None:
        entropies = {0: int(self.np_random.bit_generator.random_raw())}
        self._request_sampler.reset(entropies)
        if self._click_model is not None:
            self._click_model.reset(entropies)

    @override
    def _advance_state(self, vectors: Array, items: Array | None) -> Outcome:
        assert items is not None
        request = self._request_sampler.request
        self._request_sampler.advance()
        assert request.candidates is not None
        is_liked = self._find_likes(request.users.item(), request.candidates)
        if (model := self._click_model) is not None:
            clicks = self._find_likes(request.users.item(), items[None])
            offered_clicks = is_liked.astype(np.float64)
            best_clicks = select_largest(offered_clicks, model.slate_size)
            return model.sample_outcome(
                request.users,
                vectors,
                items,
                responses=clicks.astype(np.float32),
                expected_responses=clicks.astype(np.float64),
                best_slates=model.evaluate_best_slates(best_clicks),
                compute_random_rewards=partial(model.compute_random_rewards, offered_clicks),
            )
        liked_candidates = request.candidates[is_liked].tolist()
        click = _CLICK if items.item() in liked_candidates else _NO_CLICK
        best_click = _CLICK if liked_candidates else _NO_CLICK
        # Not a method of the env, or each outcome would hold a reference to the env.
        compute_random_click = partial(np.full, 1, len(liked_candidates) / self._candidate_count)
        feedback = Feedback(request.users, vectors, click, items)
        return Outcome(feedback, click, best_click, compute_random_click)

    def _find_likes(self, user: int, items: Array) -> Array:
        """Return whether `user` likes each of `items`."""
        liked_items = self._liked.indices[self._liked.indptr[user] : self._liked.indptr[user + 1]]
        return liked_items.take(liked_items.searchsorted(items), mode="clip") == items
