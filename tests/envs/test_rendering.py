import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.worlds import play_random_steps


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"n_users": 1, "n_features": 1},
        {"pull": 0.2},
        {"rewiring_rate": 0.5, "confidence_radius": 0},
        {"pull": 0.2, "n_users": 1, "n_features": 1},
        {"arrivals": 1, "candidates": 2, "feedback": "click"},
    ],
)
def test_frame_changes_with_steps_and_is_restored_by_reset(keywords):
    env = gym.make("SocialRecSmall-v0", render_mode="rgb_array", **keywords)
    play_random_steps(env, 0)
    initial_frame = env.render()
    play_random_steps(env, 5)
    assert (initial_frame.shape, initial_frame.dtype) == ((360, 720, 3), np.uint8)
    assert (env.render() != initial_frame).any()
    play_random_steps(env, 0)
    assert_array_equal(env.render(), initial_frame)


@pytest.mark.parametrize("keywords", [{"rewiring_rate": 1}, {"confidence_radius": 0}])
def test_network_panel_follows_the_current_graph(keywords):
    """At alpha=1 the profiles are constant, so only the edges can differ between the frames."""
    frames = []
    for changes in ({}, keywords):
        env = gym.make("SocialRecSmall-v0", render_mode="rgb_array", alpha=1, **changes)
        play_random_steps(env, 0)
        env.render()
        play_random_steps(env, 2)
        frames.append(env.render())
    assert (frames[0][:, :380] != frames[1][:, :380]).any()
    assert_array_equal(frames[0][:, 400:], frames[1][:, 400:])


def test_record_video_writes_every_frame(tmp_path):
    from moviepy import VideoFileClip

    env = gym.wrappers.RecordVideo(
        gym.make("SocialRecKarate-v0", render_mode="rgb_array"), str(tmp_path / "v")
    )
    play_random_steps(env, 4)
    env.close()
    with VideoFileClip(str(next(tmp_path.glob("v/*.mp4")))) as clip:
        assert list(clip.size) == [720, 360]
        assert clip.duration == pytest.approx(0.5, abs=0.1)
