"""`social-rec list`."""

import inspect

from social_rec_env.bench import get_registered_agents
from social_rec_env.cli.printing import print_table
from social_rec_env.envs.registration import DEFAULT_HORIZON, REPLAY_IDS, SIMULATED_IDS
from social_rec_env.envs.single import SocialRecEnv
from social_rec_env.social.generators import GRAPHS
from social_rec_env.worlds.synthetic import PAPER_WORLD

_TASK_KEYWORDS = (
    "arrivals",
    "candidates",
    "feedback",
    "click_threshold",
    "slate_size",
    "click_model",
    "pull",
    "drift",
)


def list_registered() -> None:
    """List the env ids, their keywords, and the installed agents."""
    columns = ("n_users", "n_features", "catalog", "graph", "alpha", "noise_std")
    rows = []
    for env_id, settings in SIMULATED_IDS.items():
        values = PAPER_WORLD | settings
        if values["catalog"] in {"finite", "unit_items"}:
            values["catalog"] = f"{values['n_items']} items"
        steps = str(values.get("max_episode_steps", DEFAULT_HORIZON))
        rows.append([env_id, *(str(values[name]) for name in columns), steps])
    print_table("Environments", ["id", "n", "d", *columns[2:], "steps"], rows)
    print()
    for env_id, settings in SIMULATED_IDS.items():
        if task_settings := [
            f"{name}={settings[name]}" for name in _TASK_KEYWORDS if name in settings
        ]:
            print(f"{env_id} sets {', '.join(task_settings)}")
    print(f"\nReplay of implicit feedback: {', '.join(REPLAY_IDS)}")
    print("The Last.fm ids require data=, and the others likes=.")
    print("In the v0 ids, offer frequencies leak the positive items.")
    keywords = [name for name in inspect.signature(SocialRecEnv).parameters if name != "defaults"]
    print(f"\nKeywords: {', '.join(keywords)}\nGraphs: {', '.join(GRAPHS)}")
    rows = []
    for name, entry_point in get_registered_agents().items():
        try:
            summary = (inspect.getdoc(entry_point.load()) or "").partition("\n")[0]
        except Exception as error:  # A plugin that fails to import must not abort the listing.
            summary = f"cannot be loaded: {error}"
        rows.append([name, summary])
    print_table("Agents", ["name", "description"], rows)
