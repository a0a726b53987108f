"""The entry points of the replay ids, which read their files and pass them to `ReplayEnv`."""

from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from social_rec_env.data.likes.catalog import select_catalog
from social_rec_env.data.likes.loading import ReaderOptions, load_likes
from social_rec_env.data.likes.published import read_lastfm
from social_rec_env.data.likes.reading import DEFAULT_TAG_FEATURES
from social_rec_env.envs.replay import ReplayEnv
from social_rec_env.simulation.negative_sampling_requests import (
    NEGATIVE_DISTRIBUTIONS,
    NegativeSamplingRequests,
)
from social_rec_env.simulation.permutation_requests import PermutationRequests
from social_rec_env.utils.files import PathLike
from social_rec_env.utils.validation import validate_choice, validate_integer

DEFAULT_CANDIDATES = 25  # As in Cesa-Bianchi, Gentile and Zappella (2013).
DEFAULT_CATALOG_SIZE = 1000  # A Last.fm user likes 3% of this many top artists.


class LikesEnvV1(ReplayEnv):
    """`SocialRecLikes-v1`: replay with candidates that are independent of the likes.

    ## Description
    The catalog is the `catalog_size` most liked items, in random order. A user is offered the next
    c items of its own random permutation of the catalog, which is drawn again when fewer than c
    remain. Any number of the candidates may be liked.

    ## Spaces and rewards
    One user is served a step. The observation is a `Dict` of the next step's `users` (1,) and
    `candidates` (1, c), and the last step's click as `ratings` (1,). The action is a (1,) position
    in [0, c). The reward is 1 for a liked item, and else 0. `ReplayEnv` has the details.

    ## Arguments
    - `likes`: the result of `read_likes`, or a table of users and items.
    - `graph`, `features`, `tags`, `at_least`, `n_features`, `item_options`: with a table, as for
      `read_likes`.
    - `likes_options`, `graph_options`: dicts of other keywords of `read_likes` and `read_graph`.
    - `catalog_size`: the maximum number of items.
    - `candidates`: c, the number of items in an offer.
    - `slate_size`, `click_model`, `examination_probabilities`: as for `SocialRecEnv`.
    - `render_mode`: None.
    """

    def __init__(
        self,
        *,
        likes: Any = None,
        graph: Any = None,
        features: Any = None,
        tags: Any = None,
        at_least: float | None = None,
        n_features: int | None = None,
        item_options: ReaderOptions = None,
        likes_options: ReaderOptions = None,
        graph_options: ReaderOptions = None,
        catalog_size: int = DEFAULT_CATALOG_SIZE,
        candidates: int = DEFAULT_CANDIDATES,
        slate_size: int | None = None,
        click_model: str = "independent",
        examination_probabilities: ArrayLike | None = None,
        render_mode: None = None,
    ) -> None:
        catalog_size = validate_integer("catalog_size", catalog_size)
        likes = load_likes(
            likes,
            graph=graph,
            features=features,
            tags=tags,
            at_least=at_least,
            n_features=n_features,
            item_options=item_options,
            likes_options=likes_options,
            graph_options=graph_options,
        )
        likes = select_catalog(likes, catalog_size)
        n_users, n_items = likes.liked.shape
        make_sampler = partial(PermutationRequests, n_users=n_users, n_items=n_items)
        super().__init__(
            likes,
            candidates,
            make_sampler,
            render_mode,
            slate_size=slate_size,
            click_model=click_model,
            examination_probabilities=examination_probabilities,
        )


class LastFMEnvV1(LikesEnvV1):
    """`SocialRecLastFM-v1`: `LikesEnvV1` on HetRec 2011 Last.fm (non-commercial use only).

    ## Description
    The items are artists, whose features are principal components of their tags, and a user likes
    the artists that it has listened to. The base class describes the protocol, spaces and rewards.

    ## Arguments
    - `data`: the publisher's zip, or the directory that it unpacks to.
    - `n_features`: the number of principal components of the tags.
    - `catalog_size`, `candidates`, the slate keywords and `render_mode`: as for `LikesEnvV1`.
    """

    def __init__(
        self,
        *,
        data: PathLike | None = None,
        n_features: int = DEFAULT_TAG_FEATURES,
        catalog_size: int = DEFAULT_CATALOG_SIZE,
        candidates: int = DEFAULT_CANDIDATES,
        slate_size: int | None = None,
        click_model: str = "independent",
        examination_probabilities: ArrayLike | None = None,
        render_mode: None = None,
    ) -> None:
        super().__init__(
            likes=read_lastfm(data, n_features=n_features),
            catalog_size=catalog_size,
            candidates=candidates,
            slate_size=slate_size,
            click_model=click_model,
            examination_probabilities=examination_probabilities,
            render_mode=render_mode,
        )


class LikesEnv(ReplayEnv):
    """`SocialRecLikes-v0`: the published protocol, with exactly one liked candidate.

    ## Description
    A user is offered, in random order, one item that it likes and c - 1 negative samples. Liked
    items are therefore offered more often than others, which leaks the likes; `LikesEnvV1` has no
    such leak.

    ## Spaces and rewards
    One user is served a step. The observation is a `Dict` of the next step's `users` (1,) and
    `candidates` (1, c), and the last step's click as `ratings` (1,). The action is a (1,) position
    in [0, c). The reward is 1 for a liked item, and else 0. `ReplayEnv` has the details.

    ## Arguments
    Those of `LikesEnvV1` except `catalog_size`, and:
    - `decoys`: the distribution of negative samples: "uniform", or "popular" for one proportional
      to the items' numbers of likes.
    """

    def __init__(
        self,
        *,
        likes: Any = None,
        graph: Any = None,
        features: Any = None,
        tags: Any = None,
        at_least: float | None = None,
        n_features: int | None = None,
        item_options: ReaderOptions = None,
        likes_options: ReaderOptions = None,
        graph_options: ReaderOptions = None,
        candidates: int = DEFAULT_CANDIDATES,
        decoys: str = "uniform",
        render_mode: None = None,
    ) -> None:
        self.decoys = validate_choice("decoys", decoys, NEGATIVE_DISTRIBUTIONS)
        likes = load_likes(
            likes,
            graph=graph,
            features=features,
            tags=tags,
            at_least=at_least,
            n_features=n_features,
            item_options=item_options,
            likes_options=likes_options,
            graph_options=graph_options,
        )
        make_sampler = partial(NegativeSamplingRequests, likes, distribution=decoys)
        super().__init__(likes, candidates, make_sampler, render_mode)


class LastFMEnv(LikesEnv):
    """`SocialRecLastFM-v0`: `LikesEnv` on HetRec 2011 Last.fm (non-commercial use only).

    ## Description
    The items are artists, whose features are principal components of their tags, and a user likes
    the artists that it has listened to. The base class describes the protocol, spaces and rewards.

    ## Arguments
    - `data`: the publisher's zip, or the directory that it unpacks to.
    - `n_features`: the number of principal components of the tags.
    - `candidates`, `decoys`, `render_mode`: as for `LikesEnv`.
    """

    def __init__(
        self,
        *,
        data: PathLike | None = None,
        n_features: int = DEFAULT_TAG_FEATURES,
        candidates: int = DEFAULT_CANDIDATES,
        decoys: str = "uniform",
        render_mode: None = None,
    ) -> None:
        super().__init__(
            likes=read_lastfm(data, n_features=n_features),
            candidates=candidates,
            decoys=decoys,
            render_mode=render_mode,
        )
