"""`estimate_policy_value`: from a log and a policy to a table of estimates."""

import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd

from social_rec_env.interfaces import Agent, Briefing, Task
from social_rec_env.interfaces.slates import find_repeats
from social_rec_env.ope import estimators as formulas
from social_rec_env.ope.log import InteractionLog
from social_rec_env.ope.policies import (
    SUM_TOLERANCE,
    FrozenAgent,
    LoggedActionProbabilities,
    Policy,
    RowFunction,
    RowValues,
    compute_action_probabilities,
    validate_probabilities,
)
from social_rec_env.ope.reward_models import RewardModel, fit_reward_model
from social_rec_env.ope.row_errors import reject_rows
from social_rec_env.utils.arrays import Array, iterate_row_slices
from social_rec_env.utils.validation import validate_choice, validate_finite_array

SINGLE_ITEM_ESTIMATORS = ("ips", "snips", "dm", "dr")
SLATE_ESTIMATORS = ("ips", "snips", "rips")
MODEL_ESTIMATORS = frozenset({"dm", "dr"})

MIN_RELIABLE_SAMPLE_SIZE = 30
"""The usual minimum for a normal approximation."""

_MAX_WEIGHT_STANDARD_ERRORS = 5  # The mean weight may be this far from 1 without a warning.
_MAX_IGNORED_WEIGHT_ERROR = 0.01
_MAX_WEIGHT = 1e50  # The intervals sum cubes of the weights.


class UnreliableEstimateWarning(UserWarning):
    """The importance weights indicate that the estimates and their intervals may be wrong."""


class _RowTerms(NamedTuple):
    """The (rows, K) rewards and target probabilities of the actions; a model's (rows,) values."""

    rewards: Array
    target_probabilities: Array
    model_values: Array
    logged_predictions: Array


def estimate_policy_value(
    log: InteractionLog,
    policy: Policy | LoggedActionProbabilities,
    *,
    predicted_rewards: ArrayLike | RowFunction | RewardModel | None = None,
    estimators: str | Iterable[str] | None = None,
) -> pd.DataFrame:
    """Estimate the mean reward of a row under a target policy.

    Args:
        log: The logged rows.
        policy: A (rows, c) array of probabilities; a function of `(users, candidates)` that returns
            them for a block of rows; an agent, a copy of which acts once for each row and does not
            learn; or `LoggedActionProbabilities`. Slates are sampled without replacement.
        predicted_rewards: For "dm" and "dr": a (rows, c) array, a function like a policy, or the
            result of `fit_reward_model`, which is called by default.
        estimators: Some of "ips", "snips", "dm" and "dr", or for slates of "ips", "snips" and
            "rips". The default is all that apply.

    Returns:
        A frame indexed by estimator, with `value`, the 95% interval from `ci_low` to `ci_high`, and
        `effective_sample_size`. "dm" has only a value, since its bias is unknown.

    Raises:
        ValueError: An argument is invalid; the log's dynamics depend on the actions; or the logging
            policy is deterministic in a row where the target differs from it.
    """
    validate_log(log)
    names = _resolve_estimators(estimators, log, policy)
    model = _resolve_model(predicted_rewards, log) if MODEL_ESTIMATORS & set(names) else None
    terms = _compute_row_terms(log, policy, model)
    propensities = log.propensities.reshape(len(log), -1)
    with np.errstate(over="ignore", invalid="ignore"):
        prefix_weights = np.cumprod(terms.target_probabilities / propensities, axis=1)
    weights, rewards = prefix_weights[:, -1], terms.rewards
    if names != ["dm"]:
        _validate_support(propensities, terms.target_probabilities, prefix_weights)
        _warn_about_weights(weights)
    totals = rewards.sum(axis=1)
    estimate_functions = {
        "ips": lambda: formulas.estimate_ips(weights, totals),
        "snips": lambda: formulas.estimate_snips(weights, totals),
        "dm": lambda: formulas.estimate_dm(terms.model_values),
        "dr": lambda: formulas.estimate_dr(
            weights, totals - terms.logged_predictions, terms.model_values
        ),
        "rips": lambda: formulas.estimate_rips(prefix_weights, rewards),
    }
    estimates = [estimate_functions[name]() for name in names]
    return pd.DataFrame(estimates, index=pd.Index(names, name="estimator"))


def validate_log(log: InteractionLog) -> None:
    """Raise unless `log` is a log whose actions cannot have changed its later rows."""
    if not isinstance(log, InteractionLog):
        raise ValueError(f"log must be an InteractionLog, got {type(log).__name__}; see read_log")
    if log.depends_on_actions:
        raise ValueError(
            "the log has depends_on_actions=True: through pull or custom dynamics its actions may "
            "have changed later rows, and the estimators would miss that long-term effect; run "
            "the policy in the env instead"
        )


def _resolve_estimators(
    estimators: str | Iterable[str] | None, log: InteractionLog, policy: object
) -> list[str]:
    kind, choices = "a log of single items", SINGLE_ITEM_ESTIMATORS
    if log.slate_size:
        kind, choices = "a log of slates", SLATE_ESTIMATORS
    elif isinstance(policy, LoggedActionProbabilities):
        kind, choices = "LoggedActionProbabilities", ("ips", "snips")
    if estimators is None:
        return list(choices)
    names = [estimators] if isinstance(estimators, str) else list(dict.fromkeys(estimators))
    if not names:
        raise ValueError(f"estimators must name some of {', '.join(choices)}, got {estimators!r}")
    return [validate_choice(f"estimator for {kind}:", name, choices) for name in names]


def _resolve_model(predicted_rewards: object, log: InteractionLog) -> RewardModel | RowValues:
    if predicted_rewards is None:
        return fit_reward_model(log)
    if not isinstance(predicted_rewards, RewardModel):
        return RowValues("predicted_rewards", predicted_rewards, (len(log), log.n_candidates))
    if predicted_rewards.log is not log:
        raise ValueError(
            f"predicted_rewards was cross-fitted on another log, {predicted_rewards.log!r}; call "
            "fit_reward_model on this one"
        )
    return predicted_rewards


def _compute_row_terms(
    log: InteractionLog,
    policy: Policy | LoggedActionProbabilities,
    model: RewardModel | RowValues | None,
) -> _RowTerms:
    actions = log.actions.reshape(len(log), -1)
    terms = _RowTerms(
        log.rewards.reshape(actions.shape), np.empty(actions.shape), *np.zeros((2, len(log)))
    )
    if isinstance(policy, LoggedActionProbabilities):
        terms.target_probabilities[:] = _validate_logged_probabilities(policy, log)
        return terms
    if isinstance(policy, Agent):
        target_actions = _select_agent_actions(policy, log)
        if log.slate_size:
            # An empty position earns nothing, and has weight 1 whichever item the log has there.
            is_empty = _find_empty_positions(target_actions)
            terms.target_probabilities[:] = np.where(
                is_empty, log.propensities, target_actions == actions
            )
            return terms._replace(rewards=np.where(is_empty, 0, log.rewards))
        blocks = _iterate_one_hot_blocks(target_actions, log.n_candidates)
    else:
        blocks = _iterate_probability_blocks(policy, log)
    for rows, probabilities in blocks:
        terms.target_probabilities[rows] = compute_action_probabilities(
            probabilities, actions[rows]
        )
        if model is not None:
            predictions = model.evaluate_rows(rows, log.users[rows], log.get_candidates(rows))
            with np.errstate(invalid="ignore"):
                values = terms.model_values[rows] = np.vecdot(probabilities, predictions)
            if not np.isfinite(values).all():
                requirement = "predicted_rewards must be finite"
                reject_rows(~np.isfinite(predictions), requirement, predictions, rows.start)
            terms.logged_predictions[rows] = predictions[np.arange(len(values)), log.actions[rows]]
    return terms


def _iterate_probability_blocks(
    policy: object, log: InteractionLog
) -> Iterator[tuple[slice, Array]]:
    values = RowValues("policy", policy, (len(log), log.n_candidates))
    for rows in iterate_row_slices(len(log), log.n_candidates):
        probabilities = values.evaluate_rows(rows, log.users[rows], log.get_candidates(rows))
        validate_probabilities(probabilities, log.slate_size, rows.start)
        yield rows, probabilities


def _iterate_one_hot_blocks(actions: Array, candidate_count: int) -> Iterator[tuple[slice, Array]]:
    for rows in iterate_row_slices(len(actions), candidate_count):
        yield rows, (actions[rows] == np.arange(candidate_count)).astype(float)


def _validate_logged_probabilities(policy: LoggedActionProbabilities, log: InteractionLog) -> Array:
    values = validate_finite_array("the policy's probabilities", policy.values)
    if values.shape != log.actions.shape:
        raise ValueError(
            f"the policy's probabilities must have shape {log.actions.shape}, got {values.shape}"
        )
    reject_rows((values < 0) | (values > 1), "the policy's probabilities must be in [0, 1]", values)
    return values.reshape(len(log), -1)


def _select_agent_actions(agent: Agent, log: InteractionLog) -> Array:
    """Return the agent's (rows, K) actions, for which the log is cut into its task's steps."""
    briefing = getattr(agent, "briefing", None)
    if isinstance(briefing, Briefing):
        log.validate_catalog("the policy's briefing", briefing)
    else:
        briefing = log.briefing
    candidate_count = None if log.candidates is None else log.n_candidates
    task, k = Task(1, candidates=candidate_count, slate_size=log.slate_size), 1
    if briefing is not None:
        task, k = briefing.task, briefing.task.count_served_users(briefing.n_users)
    if (task.candidates, task.slate_size) != (candidate_count, log.slate_size):
        raise ValueError(
            f"the policy's task must have the log's candidates={candidate_count} and slate_size="
            f"{log.slate_size}, got {task.candidates} and {task.slate_size}"
        )
    if len(log) % k:
        raise ValueError(f"the log must have whole steps of the policy's {k} users, got {log!r}")
    if task.arrivals is None:
        requirement = (
            f"the policy serves all users at once, so the rows must cycle through 0 to {k - 1}"
        )
        reject_rows(log.users != np.arange(len(log)) % k, requirement, log.users)
    frozen_agent = FrozenAgent(agent, task)
    actions = np.empty((len(log), log.slate_size or 1), np.intp)
    for start in range(0, len(log), k):
        rows = slice(start, start + k)
        actions[rows] = frozen_agent.select_actions(
            log.users[rows], log.get_candidates(rows), start
        )
    return actions


def _find_empty_positions(slates: Array) -> Array:
    """Return where the (rows, K) `slates` repeat an item, which they may do only at their end."""
    is_repeat = find_repeats(slates)
    if is_repeat is None:
        return np.zeros(slates.shape, bool)
    requirement = "a log's slates have no gaps, so no new action of the policy may follow a repeat"
    reject_rows(is_repeat[:, :-1] & ~is_repeat[:, 1:], requirement, slates[:, 1:])
    return is_repeat


def _validate_support(propensities: Array, probabilities: Array, prefix_weights: Array) -> None:
    requirement = f"the propensities must keep the importance weights below {_MAX_WEIGHT:g}"
    reject_rows(~(prefix_weights < _MAX_WEIGHT), requirement, propensities)
    is_unsupported = (propensities == 1) & (probabilities < 1 - SUM_TOLERANCE)
    is_unsupported[:, 1:] &= prefix_weights[:, :-1] > 0
    reject_rows(
        is_unsupported,
        "the logging policy is deterministic (propensity 1), so the log cannot support another "
        "policy; collect it with epsilon > 0. The target's probability of the logged action must "
        "be 1",
        probabilities,
    )


def _warn_about_weights(weights: Array) -> None:
    sample_size, mean_weight = formulas.compute_effective_sample_size(weights), weights.mean()
    is_small_sample = sample_size < MIN_RELIABLE_SAMPLE_SIZE
    standard_error = weights.std() / len(weights) ** 0.5
    max_error = max(_MAX_WEIGHT_STANDARD_ERRORS * standard_error, _MAX_IGNORED_WEIGHT_ERROR)
    # A small sample often misses the large weights, so a low mean is no evidence of bias there.
    if mean_weight > 1 + max_error or (mean_weight < 1 - max_error and not is_small_sample):
        cause = "the log lacks actions that the target plays"
        if mean_weight > 1:
            cause = "the target was trained on these rows"
        message = (
            f"the mean importance weight is {mean_weight:.3g} instead of 1, so the estimates are "
            f"biased: {cause}, or the propensities are wrong"
        )
    elif is_small_sample:
        message = (
            f"the effective sample size is {sample_size:.3g} of {len(weights):,} rows, so the "
            "estimates are unreliable; use a larger log, or one from a policy closer to the target"
        )
    else:
        return
    warnings.warn(message, UnreliableEstimateWarning, stacklevel=3)
