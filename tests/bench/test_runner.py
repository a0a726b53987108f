import copyreg
import dataclasses
import functools
import pickle

import gymnasium as gym
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.worlds import make_random_world

from social_rec_agents import PerUserAgent, PolicyAgent, RandomAgent, ThompsonSampling
from social_rec_env import LastActionAndTime, SocialRecEnv, Training, TrueProfiles, briefing
from social_rec_env.bench import (
    AgentSpec,
    RunsFailed,
    Scenario,
    agent_seed,
)


def test_run_matches_reference_loop_with_same_seed(run_small_benchmark):
    frame = run_small_benchmark(["thompson:exploration=0.5"], seeds="3:5").frame
    env = gym.make("SocialRecSmall-v0", world_seed=4)
    agent = ThompsonSampling(briefing(env), seed=agent_seed(4), exploration=0.5)
    env.reset(seed=4)
    rows = frame[frame.seed == 4]
    assert rows.step.tolist() == list(range(5))
    for row in rows.itertuples():
        action = agent.act()
        ratings, reward, _, _, info = env.step(action)
        agent.observe(action, ratings)
        assert (row.reward, row.regret) == (reward, info["regret"])


def test_default_agents_omit_those_that_do_not_support_an_env(run_small_benchmark, capsys):
    results = run_small_benchmark(None, settings={"slate_size": 2}, seeds=1)
    assert set(results.frame.agent) == {"random", "regression", "thompson", "linucb"}
    assert "Omitting the default agent linrel" in capsys.readouterr().err
    with pytest.raises(ValueError, match="linrel"):
        run_small_benchmark(["random", "linrel"], settings={"slate_size": 2})
    with pytest.raises(ValueError, match="slate_size"):
        run_small_benchmark(None, settings={"slate_size": 0})


def test_sweeps_become_columns(run_small_benchmark):
    results = run_small_benchmark(
        ["random", "linucb:exploration=1,2,reveal=none,model"], sweep={"alpha": [0.1, 0.9]}
    )
    assert len(results.summary()) == 2 * 5
    linucb = results.frame.dropna(subset="agent.exploration")
    assert linucb.groupby(["env.alpha", "agent.exploration", "reveal"]).size().tolist() == [10] * 8


@pytest.mark.parametrize("reveal", ["none", "None", "graph"])
def test_briefing_is_limited_to_reveal_level(run_small_benchmark, reveal):
    def build_checked_agent(agent_briefing, positional_seed):
        assert agent_briefing.alpha is None
        assert (agent_briefing.influence is None) == (reveal != "graph")
        return RandomAgent(agent_briefing, seed=positional_seed)

    level = AgentSpec.from_value(f"random:reveal={reveal}").reveal
    assert set(
        run_small_benchmark([AgentSpec(build_checked_agent, reveal=level)]).frame.reveal
    ) == {reveal.lower()}


def test_seed_variation_distinguishes_fixed_and_sampled_worlds(run_small_benchmark):
    fixed = run_small_benchmark("random", settings={"world_seed": 3})
    assert "one fixed world" in fixed.all_groups[0].first_run.seed_variation
    assert fixed.frame.groupby("seed").random_regret.sum().std() < 1e-9
    assert (
        run_small_benchmark("random").all_groups[0].first_run.seed_variation.startswith("worlds,")
    )


def test_graph_and_world_files_match_in_memory_objects(run_small_benchmark, tmp_path):
    (tmp_path / "g.txt").write_text("1 2\n2 3\n")
    from_file = run_small_benchmark(
        "thompson", settings={"graph": str(tmp_path / "g.txt"), "directed": False}
    )
    assert from_file.frame.regret.equals(
        run_small_benchmark("thompson", settings={"graph": nx.path_graph(3)}).frame.regret
    )
    make_random_world(0).save(tmp_path / "w.npz")
    saved, in_memory = (
        run_small_benchmark("thompson", "SocialRec-v0", world=world)
        for world in (tmp_path / "w.npz", make_random_world(0))
    )
    assert saved.frame.regret.equals(in_memory.frame.regret)


@pytest.mark.parametrize(
    ("agents", "options", "pattern"),
    [
        ("tompson", {}, "agent 'tompson'.*'thompson'"),
        ("thompson:explore=1", {}, "parameter 'explore'"),
        ("thompson:fast", {}, "ModuleNotFoundError.*'thompson'"),
        ("nowhere.py:A", {}, r"'nowhere\.py:A'.*/nowhere\.py"),
        ("nowhere.py", {}, r"file\.py:Class.*'nowhere\.py'"),
        ("json:Agent", {}, "'json'.*'Agent'"),
        (["random", "random"], {}, "agents .*'random"),
        ([], {}, r"agents .*\[\]"),
        (lambda briefing, seed: None, {}, r"act\(observation\).*NoneType"),
        ("linrel", {"settings": {"n_users": 10_000}}, "too large"),
        ("random", {"settings": {"users": 5}}, "parameter 'users'"),
        ("random", {"settings": {"graph": "links.csv"}}, r"graph .*'links\.csv'"),
        ("random", {"settings": {"max_episode_steps": 5}}, "max_episode_steps.* 5"),
        ("random", {"sweep": {"alpha": [0.5, 2]}}, "alpha=2"),
        ("random", {"sweep": {"alpha": 0.5}}, r"sweep\['alpha'\].* 0\.5"),
        ("random", {"seeds": "5:5"}, "seeds .*'5:5'"),
        ("random", {"seeds": "many"}, "seeds .*'many'"),
        ("random", {"reveal": "all"}, "reveal .*'all'"),
        ("random", {"rerun": "linucb"}, "rerun.*'linucb'"),
        ("random", {"jobs": 2, "scheduler": "unused"}, "jobs=2, scheduler='unused'"),
        ("random", {"env": "CartPole-v1"}, "env must .*CartPole-v1"),
        ("random", {"timeout": 0}, "timeout .* 0$"),
        ("random", {"record_every": 0}, "record_every .* 0$"),
        ("random", {"metrics": ["coverge"]}, "metric 'coverge'.*'coverage'"),
        ("random", {"metrics": [lambda env, agent, action: 0]}, "metric.*'<lambda>'"),
        ("random", {"metrics": "coverage", "settings": {"catalog": "ball"}}, "'coverage'.*Ball"),
        ("random", {"env_wrappers": ["Nope"]}, "wrapper 'Nope'"),
        ("random", {"tune": 2, "tune_seeds": "1:4"}, "tune_seeds .* 1 "),
        (
            AgentSpec("thompson", search_space={"exploration": [1, 2]}),
            {"tune": 2, "metrics": "coverage", "settings": {"catalog": "ball"}},
            "'coverage'.*Ball",
        ),
        ("random:seed=1", {}, "params .*seed=1"),
        ("thompson:told.alfa=1", {}, r"'told\.alfa'.*'told\.alpha'"),
        ("thompson:told.alpha=1", {"reveal": "graph"}, "alpha.*reveal='graph'"),
        ("thompson:told.rewired=1", {"reveal": "none"}, r"told\.rewired=1 .*reveal='none'"),
    ],
)
def test_invalid_argument_raises_before_any_run(
    run_small_benchmark, tmp_path, agents, options, pattern
):
    with pytest.raises(ValueError, match=pattern):
        run_small_benchmark(agents, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_agent_wrappers_change_observations_but_not_measurements(run_small_benchmark):
    def build_oracle_agent(agent_briefing, seed):
        def select_action(observation):
            assert len(observation) == 10 + 51 + 50
            return (observation[-50:].reshape(10, 5) @ agent_briefing.catalog.items.T).argmax(
                axis=1
            )

        return PolicyAgent(agent_briefing, policy=select_action)

    inflate_reward = functools.partial(gym.wrappers.TransformReward, func=lambda reward: 1e9)
    results = run_small_benchmark(
        [
            AgentSpec(
                build_oracle_agent, wrappers=[LastActionAndTime, "TrueProfiles", inflate_reward]
            )
        ]
    )
    assert results.frame.regret.max() < 1e-9
    assert results.frame.reward.max() < 100
    assert TrueProfiles.__name__ in results.frame.agent[0]


def test_trained_policy_is_validated_against_evaluation_env(run_small_benchmark):
    def make_trained_spec(**keywords):
        training = Training.of(gym.make("SocialRecSmall-v0", **keywords), 500, seeds=[9])
        return AgentSpec(PolicyAgent, {"policy": lambda _: [0] * 10, "training": training})

    held_out_settings = {"world_seed": 0, "resample": True}
    assert set(
        run_small_benchmark(
            make_trained_spec(**held_out_settings), settings=held_out_settings
        ).frame.training_steps
    ) == {500}
    with pytest.raises(ValueError, match="another catalog"):
        run_small_benchmark(
            make_trained_spec(world_seed=1, resample=True), settings=held_out_settings
        )
    with pytest.raises(ValueError, match="another catalog"):
        run_small_benchmark(make_trained_spec(**held_out_settings), settings={"resample": True})
    with pytest.raises(ValueError, match="memorised"):
        run_small_benchmark(make_trained_spec(), settings={"world_seed": 0})
    with pytest.raises(ValueError, match="saw seed 9"):
        run_small_benchmark(
            make_trained_spec(**held_out_settings), settings=held_out_settings, seeds=10
        )


def test_per_user_agent_routes_each_rating_to_its_learner():
    class RecordingLearner:
        def __init__(self, items, seed):
            self.item, self.history = seed % len(items), []

        def choose(self):
            return self.item

        def learn(self, item, rating):
            self.history.append((item, rating))

    agent = PerUserAgent(briefing(gym.make("SocialRecSmall-v0")), learner=RecordingLearner, seed=0)
    action = agent.act()
    agent.observe(action, np.arange(10))
    assert len(set(action)) > 1
    assert [learner.history for learner in agent.learners] == [
        [pair] for pair in zip(action, range(10), strict=True)
    ]


def test_agent_seed_does_not_reproduce_the_world(run_small_benchmark):
    def build_leaking_agent(agent_briefing, seed):
        replica_env = gym.make("SocialRecSmall-v0", world_seed=seed)
        replica_env.reset(seed=seed)

        def select_action(_):
            action = agent_briefing.catalog.best(
                replica_env.unwrapped.profiles, np.random.default_rng(0)
            )
            replica_env.step(action)
            return action

        return PolicyAgent(agent_briefing, policy=select_action)

    assert run_small_benchmark(build_leaking_agent, seeds=4).summary().share[0] > 0.6
    seeds = [agent_seed(k) for k in range(10_000)]
    assert len(set(seeds)) == len(seeds)
    assert 2**30 <= min(seeds) <= max(seeds) < 2**31


def test_constructor_error_includes_traceback(run_small_benchmark):
    def build_faulty_agent(agent_briefing, seed):
        return RandomAgent(agent_briefing, seed=int(seed, nonsense=3))

    with pytest.raises(RunsFailed, match=r"(?s)Traceback.*in build_faulty_agent.*nonsense"):
        run_small_benchmark(build_faulty_agent)


def test_unsupported_task_raises_with_agent_name(run_small_benchmark):
    spec = AgentSpec(PerUserAgent, {"learner": print}, name="arms")
    with pytest.raises(ValueError, match=r"arms on SocialRecBall-v0: .*finite catalog"):
        run_small_benchmark(["random", spec], "SocialRecBall-v0")


def test_env_subclass_runs_from_memory_and_from_module(run_small_benchmark, tmp_path, monkeypatch):
    class NoiselessEnv(SocialRecEnv):
        def __init__(self, **keywords):
            super().__init__(n_users=4, noise_std=0.0, **keywords)

    spec = gym.envs.registration.EnvSpec("NoiselessEnv-v0", NoiselessEnv, max_episode_steps=3)
    monkeypatch.setitem(gym.registry, "NoiselessEnv-v0", spec)
    in_memory = run_small_benchmark("random", "NoiselessEnv-v0", steps=None).frame
    monkeypatch.chdir(tmp_path)
    (tmp_path / "noiseless.py").write_text(
        "import gymnasium as gym, social_rec_env\n"
        "class NoiselessEnv(social_rec_env.SocialRecEnv):\n"
        "    def __init__(self, **keywords):\n"
        "        super().__init__(n_users=4, noise_std=0.0, **keywords)\n"
        "gym.register('NoiselessEnv-v1', NoiselessEnv, max_episode_steps=3)\n"
    )
    assert run_small_benchmark(
        "random", "noiseless:NoiselessEnv-v1", steps=None
    ).frame.regret.equals(in_memory.regret)
    assert len(in_memory) == 6
    assert in_memory.random_regret[0] != in_memory.random_regret[3]


def test_long_horizon_defaults_to_500_rows(run_small_benchmark, tmp_path):
    spec = AgentSpec(PolicyAgent, {"policy": lambda _: [0]}, name="first")
    results = run_small_benchmark(spec, "SocialRecStream-v0", steps=None, seeds=[0], out=tmp_path)
    assert results.frame.step.tolist() == list(range(19, 10_000, 20))
    assert "single_item_regret" not in results.frame
    assert "single item" not in results.report(tmp_path)[1].read_text()
    assert next(tmp_path.glob("runs/*/0.json")).stat().st_size < 50_000


def test_each_scenario_has_its_own_horizon(run_small_benchmark):
    scenarios = [Scenario("SocialRecSmall-v0", steps=steps) for steps in (None, 3)]
    frame = run_small_benchmark("random", scenarios).frame
    assert frame.env.value_counts().to_dict() == {
        "SocialRecSmall-v0": 10,
        "SocialRecSmall-v0, 3 steps": 6,
    }
    with pytest.raises(ValueError, match=r"steps .* 0"):
        run_small_benchmark("random", Scenario(steps=0))


def test_a_sweep_over_dicts_has_distinct_labels(run_small_benchmark):
    sweep = {"defaults": [{"n_users": 2}, {"n_users": 3}]}
    frame = run_small_benchmark("random", "SocialRec-v0", sweep=sweep).frame
    assert list(frame["env.defaults"].unique()) == ["{'n_users': 2}", "{'n_users': 3}"]


def test_rows_sum_their_steps(run_small_benchmark):
    per_step, summed = (run_small_benchmark("thompson", steps=7, record_every=k) for k in (None, 3))
    assert summed.frame.step.tolist() == [2, 5, 6] * 2
    expected = per_step.frame.groupby(["seed", per_step.frame.step // 3]).regret.sum()
    assert_allclose(summed.frame.regret, expected)
    assert_allclose(summed.summary().share, per_step.summary().share)


def test_env_wrappers_change_the_ratings_that_agents_learn_from(run_small_benchmark):
    def negate_ratings(env):
        return gym.wrappers.TransformObservation(env, lambda ratings: -ratings, None)

    unwrapped, negated = (
        run_small_benchmark("thompson", steps=20, env_wrappers=wrappers)
        for wrappers in ([], [negate_ratings])
    )
    assert unwrapped.summary().share[0] < 0.5 < 1 < negated.summary().share[0]
    assert list(negated.groups_by_env) == ["SocialRecSmall-v0 (wrappers=negate_ratings)"]


def test_wrapped_reward_has_no_reference_policies(run_small_benchmark, tmp_path):
    settings = {"n_users": 10, "n_items": 5}
    results = run_small_benchmark(
        "random", "SocialRecEcho-v0", settings=settings, env_wrappers="ShiftPenalty"
    )
    assert results.summary().share.isna().all()
    assert "best_plan_reward" not in results.frame
    assert "shares.png" not in [path.name for path in results.report(tmp_path)]
    assert "n/a" not in results.latex(relative=True)


def test_env_wrapper_that_changes_observation_shape_raises(run_small_benchmark):
    with pytest.raises(ValueError, match=r"thompson on .*distorted_by.*LastActionAndTime"):
        run_small_benchmark("thompson", env_wrappers="LastActionAndTime")


def test_a_briefing_names_the_wrappers_that_change_actions():
    def capture_briefing(env, wrappers):
        briefings = []
        spec = AgentSpec(
            lambda agent_briefing, seed: (
                briefings.append(agent_briefing) or PolicyAgent(agent_briefing, policy=id)
            )
        )
        dataclasses.replace(spec, wrappers=wrappers).build(env, 0)
        return briefings[0]

    ball = gym.make("SocialRecSmall-v0", catalog="ball")
    rescale = functools.partial(gym.wrappers.RescaleAction, min_action=0, max_action=1)
    assert capture_briefing(ball, [gym.wrappers.NormalizeObservation]).distorted_by == ()
    assert capture_briefing(gym.wrappers.NormalizeObservation(ball), []).distorted_by == ()
    assert capture_briefing(rescale(ball), []).distorted_by == ("RescaleAction",)
    assert capture_briefing(ball, [rescale]).distorted_by == ("RescaleAction",)
    assert capture_briefing(ball, [rescale]).action_space.low.min() == 0


def test_briefing_overrides_apply_to_one_agent(run_small_benchmark):
    def build_recording_agent(agent_briefing, seed):
        agent = PolicyAgent(agent_briefing, policy=id)
        agent.received_briefing = agent_briefing
        return agent

    env = gym.make("SocialRecKarate-v0")
    overrides = {"told.alpha": 0.9, "told.noise_std": 3, "told.prior_std": 7, "told.rewired": 0.5}
    overridden, same_seed, other_seed = (
        AgentSpec(build_recording_agent, overrides).build(env, seed).received_briefing
        for seed in (0, 0, 1)
    )
    assert (overridden.alpha, overridden.noise_std, overridden.prior_std[0]) == (0.9, 3, 7)
    true_edges, rewired_edges = (
        item.influence.toarray() > 0 for item in (briefing(env), overridden)
    )
    assert true_edges.sum() == rewired_edges.sum()
    assert 0.5 <= rewired_edges[true_edges].mean() < 0.65
    assert np.array_equal(rewired_edges, same_seed.influence.toarray() > 0)
    assert not np.array_equal(rewired_edges, other_seed.influence.toarray() > 0)

    results = run_small_benchmark(["regression", "regression:told.alpha=0.3,0.01"])
    assert results.summary().agent[2] == "regression (told.alpha=0.01)"
    default_regret, correct_alpha_regret, misspecified_regret = results.summary().regret
    assert default_regret == correct_alpha_regret != misspecified_regret


def test_named_wrapper_accepts_parameters(run_small_benchmark):
    def run_with_wrapper(wrapper):
        settings = {"n_users": 10, "n_items": 5}
        return run_small_benchmark(
            "random", "SocialRecEcho-v0", settings=settings, env_wrappers=wrapper
        )

    weight_0, weight_1, weight_2 = (
        run_with_wrapper(f"ShiftPenalty:weight={k}").summary().iloc[0] for k in range(3)
    )
    assert weight_0.reward - weight_2.reward == pytest.approx(
        2 * (weight_0.reward - weight_1.reward)
    )
    assert weight_2.reward < weight_0.reward
    assert "ShiftPenalty:weight=2" in weight_2.env
    with pytest.raises(ValueError, match="parameter 'wait'"):
        run_with_wrapper("ShiftPenalty:wait=1")
    with pytest.raises(ValueError, match=r"ShiftPenalty.*'weight': \[1, 2\]"):
        run_with_wrapper("ShiftPenalty:weight=1,2")


def test_report_includes_world_description_and_ineffective_pull_note(run_small_benchmark):
    world = gym.make("SocialRecSmall-v0").unwrapped.world
    world = world.replace(alpha=1, description="It is semi-synthetic\nMore")
    results = run_small_benchmark("random", "SocialRec-v0", settings={"world": world, "pull": 0.1})
    assert "It is semi-synthetic. At alpha=1 the pull does nothing." in results._repr_html_()


def test_runs_failed_can_be_pickled(run_small_benchmark, user_agent_module, monkeypatch):
    # Importing Dask registers a reducer for every exception class.
    monkeypatch.delitem(copyreg.dispatch_table, RunsFailed, raising=False)
    with pytest.raises(RunsFailed) as failure:
        run_small_benchmark("custom.py:Custom:fail_on=1")
    restored = pickle.loads(pickle.dumps(failure.value))
    assert str(restored) == str(failure.value)
    assert restored.results.frame.equals(failure.value.results.frame)


@pytest.mark.parametrize("settings", [{"pull": 0.1}, {}])
def test_env_error_on_first_seed_does_not_change_other_seeds(run_small_benchmark, settings):
    failing_digest = gym.make("SocialRecSmall-v0", **settings).unwrapped.world.digest()

    def raise_on_first_world(env):
        assert env.unwrapped.world.digest() != failing_digest
        return env

    with pytest.raises(RunsFailed) as failure:
        run_small_benchmark("random", settings=settings, env_wrappers=raise_on_first_world)
    results = failure.value.results
    assert [run.seed for run in results.missing] == [0]
    assert ("best_plan_reward" in results.frame) == ("pull" in settings)
