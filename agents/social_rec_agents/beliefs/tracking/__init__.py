"""Adapting a belief to profiles that change, or that are far larger than the prior expects."""

from social_rec_agents.beliefs.tracking.belief import TrackingBelief

__all__ = ["TrackingBelief"]
