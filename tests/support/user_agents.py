"""Agents that the tests run as user code.

Each such run imports the agent's module in a new process, so this one imports nothing.
"""


class LowestIndexAgent:
    """Choose the candidate with the lowest index."""

    def __init__(self, briefing, seed=None):
        pass

    def act(self, observation):
        return observation["candidates"].argmin(axis=1)

    def observe(self, action, observation):
        pass
