"""Solver selection, the shared history, and the options that agents pass to their beliefs."""

import inspect
import pydoc
import textwrap

import gymnasium as gym
import numpy as np
import pytest
from support import reference
from support.worlds import play_random_steps

from social_rec_agents import AutoBandit, GOBLin, LinUCB, ThompsonSampling, make_belief
from social_rec_agents.beliefs import solvers
from social_rec_agents.beliefs.history import History
from social_rec_agents.beliefs.solvers.dense.covariance_root import CovarianceRootBelief
from social_rec_env import briefing


@pytest.mark.parametrize(
    ("env_id", "keywords", "variances", "expected"),
    [
        ("SocialRecSmall-v0", {}, False, "PrecisionRootBelief("),
        ("SocialRecSmall-v0", {}, True, "CovarianceRootBelief("),
        ("SocialRecStream-v0", {}, True, "StationaryCovarianceBelief("),
        ("SocialRec-v0", {}, False, "AdaptiveSolverBelief(MatrixFreeBelief("),
        (
            "SocialRecSmallWorld-v0",
            {"n_users": 50, "n_features": 10},
            True,
            "AdaptiveSolverBelief(Cov",
        ),
        ("SocialRecStream-v0", {"n_users": 2100, "n_features": 2}, False, "SparsePrecisionBelief("),
        ("SocialRecStream-v0", {"n_users": 1000}, True, "SparsePrecisionBelief("),
        ("SocialRecStream-v0", {"n_users": 1000, "start": "zero"}, True, "SparsePrecisionBelief("),
        ("SocialRecStream-v0", {"n_users": 1000, "arrivals": 50}, True, "SparsePrecisionBelief("),
        ("SocialRecStream-v0", {"start": "zero", "arrivals": 50}, True, "HandoverBelief("),
        (
            "SocialRecStream-v0",
            {"n_users": 1000, "alpha": 0, "start": "inherent"},
            True,
            "BatchedBelief(",
        ),
    ],
)
def test_cost_model_selects_solver(env_id, keywords, variances, expected):
    belief = make_belief(briefing(gym.make(env_id, **keywords)), variances=variances)
    assert repr(belief).startswith(expected)


def test_docstring_example_registers_solver_by_name_and_by_cost(monkeypatch):
    monkeypatch.setitem(solvers.SOLVERS, "custom", None)  # Deletes the entry after the test.
    example = solvers.__doc__.partition("at import time:")[2].rpartition("\n\n")[0]
    exec(textwrap.dedent(example), {})
    cases = [(10, "auto", True), (11, "auto", False), (11, "custom", True)]
    for n_users, name, is_selected in cases:
        agent = ThompsonSampling(
            briefing(gym.make("SocialRecSmall-v0", n_users=n_users)), solver=name
        )
        assert isinstance(agent.belief, CovarianceRootBelief) == is_selected


class MinimalBelief(solvers.GaussianBelief):
    """A solver for stationary models that uses only what the package's docstring describes."""

    def __init__(self, model):
        super().__init__(model)
        self.mixing = model.dynamics.compute_initial_profiles(np.eye(self.n_users))
        self.precision = np.eye(model.prior_mean.size)
        self.information = np.zeros(model.prior_mean.size)

    def _condition_on_rows(self, rows, feedback):
        design = reference.build_design_matrix(self.mixing[rows.users], rows.items)
        self.precision += design.T @ design
        self.information += design.T @ rows.targets

    def mean(self, users=slice(None)):
        z = np.linalg.solve(self.precision, self.information).reshape(self.model.shape)
        return self._compute_profiles(self.mixing[users] @ z, users)

    def covariances(self, users=slice(None)):
        transform = np.kron(self.mixing[users], np.diag(self._prior_std))
        covariance = transform @ np.linalg.solve(self.precision, transform.T)
        return reference.extract_user_blocks(covariance, len(self._prior_std))

    covariance_times = sample = None  # LinUCB calls neither.


def test_new_solver_class_matches_dense_solver(monkeypatch):
    solver = solvers.Solver(
        supports=lambda model: model.is_stationary,
        estimate_cost=lambda model, config: 0,
        build=lambda model, config: MinimalBelief(model),
    )
    monkeypatch.setitem(solvers.SOLVERS, "minimal", solver)
    env = gym.make("SocialRecSmall-v0", start="steady")
    agent, dense_agent = (
        LinUCB(briefing(env), solver=name, prior_mean=0.5, prior_std=2)
        for name in ("auto", "dense")
    )
    play_random_steps(env, 5, agent, dense_agent)
    assert isinstance(agent.belief, MinimalBelief)
    np.testing.assert_allclose(
        agent.belief.covariances(), dense_agent.belief.covariances(), atol=1e-9
    )
    np.testing.assert_allclose(agent.estimate, dense_agent.estimate, atol=1e-9)
    np.testing.assert_array_equal(agent.act(), dense_agent.act())


def test_help_lists_methods_that_a_solver_must_implement():
    method_names = solvers.GaussianBelief.__abstractmethods__
    assert method_names
    assert [name for name in method_names if f"`{name}" not in solvers.__doc__] == []


def test_repr_shows_assumed_noise():
    env = gym.make("SocialRecSmall-v0", noise_std=0)
    belief = make_belief(briefing(env))
    assert "assumed" not in repr(belief)
    play_random_steps(env, 1, belief)
    assert f"noise_std={belief.noise_std:g} assumed in place of 0" in repr(belief)


@pytest.mark.parametrize(("solver", "expected_count"), [("matrix_free", 18), ("dense", 12)])
def test_feedback_is_stored_once_and_only_while_needed(monkeypatch, solver, expected_count):
    batches, add = [], History.add
    monkeypatch.setattr(History, "add", lambda *arguments: batches.append(add(*arguments)))
    env = gym.make("SocialRecSmall-v0", max_episode_steps=18)
    play_random_steps(
        env, 18, make_belief(briefing(env), np.random.default_rng(0), solver=solver, doubts=True)
    )
    assert len(batches) == expected_count


def test_options_show_in_help_and_unknown_ones_raise():
    assert inspect.signature(AutoBandit).parameters["tolerance"].default == 0.05
    assert "prior_std: Replaces" in pydoc.render_doc(AutoBandit)
    assert {"prior_mean", "solver"} & set(inspect.signature(GOBLin).parameters) == {"prior_mean"}
    env_briefing = briefing(gym.make("SocialRecSmall-v0"))
    for agent_class, keyword in ((AutoBandit, "tolerence"), (GOBLin, "solver")):
        with pytest.raises(TypeError, match=keyword):
            agent_class(env_briefing, **{keyword: 1})


def test_tracking_rejects_solver_without_drift(monkeypatch):
    solver = solvers.Solver(lambda model: False, None, lambda model, config: MinimalBelief(model))
    monkeypatch.setitem(solvers.SOLVERS, "minimal", solver)
    env = gym.make("SocialRecSmall-v0", start="steady")
    with pytest.raises(ValueError, match=r"MinimalBelief.*apply_drift"):
        make_belief(briefing(env), solver="minimal", tracks_changes=True)
