"""The registered env ids, each defined by its differences from the paper's world."""

from typing import Any

import gymnasium as gym

from social_rec_env.worlds.synthetic import PAPER_WORLD

ENTRY_POINT = "social_rec_env:SocialRecEnv"
DEFAULT_HORIZON = 100

_STREAM_KEYWORDS = {
    "graph": "small_world",
    "n_features": 10,
    "noise_std": 0.5,
    "start": "steady",
    "arrivals": 1,
    "candidates": 25,
    "max_episode_steps": 10_000,
}
_CLICK_KEYWORDS = _STREAM_KEYWORDS | {"feedback": "click", "click_threshold": 1.5}
SIMULATED_IDS: dict[str, dict[str, Any]] = {
    "SocialRec-v0": {},
    "SocialRecBall-v0": {"catalog": "ball"},
    "SocialRecScaleFree-v0": {"graph": "barabasi_albert", "alpha": 0.3},
    "SocialRecSmallWorld-v0": {"graph": "small_world", "noise_std": 0.1},
    "SocialRecKarate-v0": {
        "graph": "karate",
        "n_users": 34,
        "n_features": 10,
        "n_items": 100,
        "alpha": 0.2,
        "noise_std": 0.5,
    },
    "SocialRecSmall-v0": {
        "graph": "barabasi_albert",
        "n_users": 10,
        "n_features": 5,
        "n_items": 20,
        "alpha": 0.3,
        "noise_std": 0.5,
    },
    "SocialRecLarge-v0": {"graph": "barabasi_albert", "n_users": 10_000},
    "SocialRecStream-v0": _STREAM_KEYWORDS,
    "SocialRecClicks-v0": _CLICK_KEYWORDS,
    "SocialRecSlate-v0": _CLICK_KEYWORDS
    | {"slate_size": 5, "click_model": "cascade", "max_episode_steps": 5_000},
    "SocialRecEcho-v0": {
        "graph": "communities",
        "n_features": 10,
        "n_items": 200,
        "catalog": "unit_items",
        "noise_std": 0.3,
        "pull": 0.05,
    },
    "SocialRecDrift-v0": {
        "graph": "communities",
        "n_features": 10,
        "alpha": 0.1,
        "noise_std": 0.3,
        "start": "steady",
        "drift": 0.01,
        "max_episode_steps": 200,
    },
}

# Replay envs have no world. Their entry points are strings, because importing them loads pandas.
REPLAY_IDS = {
    "SocialRecLastFM-v1": "social_rec_env.data:LastFMEnvV1",
    "SocialRecLikes-v1": "social_rec_env.data:LikesEnvV1",
    "SocialRecLastFM-v0": "social_rec_env.data:LastFMEnv",
    "SocialRecLikes-v0": "social_rec_env.data:LikesEnv",
}
REPLAY_HORIZON = 50_000


def register_envs() -> None:
    """Add the ids to Gymnasium's registry."""
    for env_id, overrides in SIMULATED_IDS.items():
        defaults = {name: value for name, value in overrides.items() if name in PAPER_WORLD}
        keywords = {name: value for name, value in overrides.items() if name not in defaults}
        gym.register(
            env_id,
            entry_point=ENTRY_POINT,
            max_episode_steps=keywords.pop("max_episode_steps", DEFAULT_HORIZON),
            kwargs=keywords | ({"defaults": defaults} if defaults else {}),
        )
    for env_id, entry_point in REPLAY_IDS.items():
        gym.register(env_id, entry_point=entry_point, max_episode_steps=REPLAY_HORIZON)
