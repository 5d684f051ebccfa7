"""An episode in pandas and in a notebook."""

import pandas as pd

from compare import run_episode
from planners import Random
from tasks import Pendulum


def test_records_pair_each_action_with_the_state_that_it_was_taken_in():
    episode = run_episode(Pendulum(steps=3), Random())
    frame = pd.DataFrame(episode.records())
    assert list(frame) == ["t", "x0", "x1", "u0", "reward"]
    assert frame.iloc[2].tolist() == [
        2,
        *episode.states[2],
        *episode.actions[2],
        episode.rewards[2],
    ]


def test_a_notebook_gets_the_summary_as_text_and_the_picture():
    class Marked(Pendulum):
        label = "<b>"

    page = run_episode(Marked(steps=3), Random())._repr_html_()
    assert "on &lt;b&gt;: return" in page and "data:image/png;base64" in page
