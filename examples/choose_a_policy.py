"""Choose among policies from one log, and compare the estimates with the simulator's true values.

python examples/choose_a_policy.py [output path, default estimates.png]
"""

import sys

import gymnasium as gym
import numpy as np

import social_rec_env
from social_rec_agents import Independent, Popular, Regression
from social_rec_env import ope

STEPS, TRAINING_STEPS, SEED = 3000, 1000, 1

env = gym.make("SocialRecStream-v0", n_users=50, candidates=10, max_episode_steps=STEPS)
briefing = social_rec_env.briefing(env)
log = ope.collect_log(env, Popular(briefing, seed=0), seed=SEED, epsilon=0.5)

# A policy must not be evaluated on the rows that it was trained on.
training_log, evaluation_log = log[:TRAINING_STEPS], log[TRAINING_STEPS:]


def train_greedy_policy(agent):
    """Return the policy that recommends the candidate with the best predicted reward."""
    agent.observe_feedback(training_log.feedback)

    def compute_probabilities(users, candidates):
        best_positions = agent.predict_rewards(users, candidates).argmax(axis=1)
        return np.eye(candidates.shape[1])[best_positions]

    return compute_probabilities


policies = {
    "uniform": ope.compute_uniform_probabilities,
    "greedy, no graph": train_greedy_policy(Independent(briefing)),
    "greedy, with the graph": train_greedy_policy(Regression(briefing)),
}
model = ope.fit_reward_model(evaluation_log)
estimates, true_values = {}, {}
for name, policy in policies.items():
    estimates[name] = ope.estimate_policy_value(evaluation_log, policy, predicted_rewards=model)
    true_values[name] = ope.compute_true_policy_value(
        env, policy, seed=SEED, first_step=TRAINING_STEPS
    )
    print(f"\n{name}: true value {true_values[name]:.3f}\n{estimates[name].round(3)}")

print("\nBest by dr:", max(estimates, key=lambda name: estimates[name].value["dr"]))
print("Best in truth:", max(true_values, key=true_values.get))
figure = ope.plot_estimates(estimates, true_values)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "estimates.png", dpi=130)
