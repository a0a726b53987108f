"""Real likes as a task: reading them, and the env that replays them."""
