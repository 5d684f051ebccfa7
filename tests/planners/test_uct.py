import numpy as np
import pytest

from compare import run_episode
from models import Known
from planners import CEM, UCT, Optimal, Problem
from tasks import Discrete, Frozenlake, Linear, Pendulum, PointMass, Task

BOTH = pytest.mark.parametrize("planner", [UCT(), UCT(merge=False)], ids=["merged", "tree"])


class Gamble(Task):
    """Action 0 takes a sure 0.6. Action 1 tosses a coin, which pays 1 or 0."""

    actions, steps, noise_size, states = Discrete(2), 2, 1, 4

    def start(self, rng):
        return [-1.0]

    def dynamics(self, x, u, w, t):
        return 2.0 if u == 0 or x[0] >= 0 else 1.0 * (w[0] > 0)

    def reward(self, x, u, x_next, t):
        return 0.6 if u == 0 else x_next[0]

    def done(self, x, u, x_next, t):
        return True


class SeeThenName(Gamble):
    """Here the coin is shown first, and naming it pays 1."""

    def reward(self, x, u, x_next, t):
        return 1.0 * (u == x[0]) if x[0] >= 0 else 0.6 * (u == 0)

    def done(self, x, u, x_next, t):
        return x_next[0] == 2


def returns(task, planner, **options):
    return {run_episode(task, planner, 5000, seed, **options).total_reward for seed in range(40)}


@BOTH
def test_a_sure_thing_beats_a_worse_gamble(planner):
    assert returns(Gamble(), planner) == {0.6}


@BOTH
@pytest.mark.parametrize("hold", [1, 2])
def test_a_tree_values_what_no_sequence_can(planner, hold):
    assert returns(SeeThenName(), planner, hold=hold) == {1.0}
    sequences = np.array([[[1], [0]], [[1], [1]]])
    assert Problem(SeeThenName()).returns([-1.0], sequences).tolist() == [0.5, 0.5]
    assert run_episode(SeeThenName(), CEM(), 5000).total_reward == 0.6


class Blackboard(Task):
    """The state spells the actions so far in binary, after a leading 1."""

    actions, steps = Discrete(2), 3

    def start(self, rng):
        return [1.0]

    def dynamics(self, x, u, w, t):
        return 2 * x[0] + u

    def reward(self, x, u, x_next, t):
        return 0.0 if t < 2 else 12.0 if x_next[0] == 0b1111 else 10.0


def test_the_first_simulations_by_hand():
    def root_children(simulations, exploration, seed):
        planner = UCT(
            simulations=simulations, playout="repeat", playout_depth=3, exploration=exploration
        )
        tree = planner.decide(Problem(Blackboard()), [1.0], rng=np.random.default_rng(seed)).tree
        by_action = sorted(tree.children(0), key=lambda child: tree.labels[child, 0])
        return tree.nodes[["total", "visits"]][by_action].tolist()

    # Untried actions come in a random order; take a seed whose third simulation scores 10.
    seed = next(seed for seed in range(20) if root_children(3, 1.0, seed)[1][0] != 24)
    assert root_children(3, 1.0, seed) == [(10, 1), (22, 2)]
    assert root_children(4, 10.0, seed) == [(20, 2), (22, 2)]
    assert root_children(4, 0.01, seed)[0] == (10, 1)


def test_it_grows_deep_under_gaussian_noise():
    plan = UCT().decide(Problem(Linear(nx=2, nu=1, noise=0.1), budget=20_000), [1.0, 1.0])
    assert plan.tree.nodes["time"].max() >= 3


class Still(Task):
    states = 1

    def start(self, rng):
        return [0.0]

    def dynamics(self, x, u, w, t):
        return x


class Nine(Still):
    actions, steps = Discrete(9), 1

    def reward(self, x, u, x_next, t):
        return -abs(u - 6.0)


@BOTH
def test_more_actions_than_simulations_and_a_complete_tree(planner):
    assert run_episode(Nine(), planner, 7).transitions == 7
    assert run_episode(Nine(), planner, 10**6).total_reward == 0


def test_the_scale_of_rewards_does_not_matter():
    class Scaled(PointMass):
        scale: float = 1.0

        def reward(self, x, u, x_next, t):
            return -self.scale * (x_next[0] - 1) ** 2

    small, large = (run_episode(Scaled(scale=2.0**k, steps=10), UCT(), 2000) for k in (-20, 20))
    assert np.array_equal(small.actions, large.actions)


def test_the_subtree_is_kept_only_while_the_window_ends_at_the_same_step():
    def inherited(horizon):
        task, planner = PointMass(steps=8), UCT(simulations=200, grid=2)
        plans = run_episode(task, planner, horizon=horizon, hold=2, keep_plans=True).plans
        return plans[1].tree.nodes[0]["visits"] - 200, plans

    assert inherited(horizon=4)[0] == 0
    visits, (first, second, *_) = inherited(horizon=8)
    assert visits == first.tree.nodes[first.find(2, second.problem.origin)]["visits"] > 0


def test_a_playout_policy_of_ones_own():
    def towards_the_goal(x):
        return (3 * (1 - x[0]) - 2.5 * x[1],)

    def value(playout):
        planner = UCT(playout=playout, playout_depth=None)
        return planner.decide(Problem(PointMass(), budget=600), [0.0, 0.0]).predicted_return

    assert value(towards_the_goal) > value("random") + 2
    assert value(towards_the_goal) > value("rest") + 1


def test_playout_depth_and_final_choice():
    problem = Problem(Pendulum())
    plan = UCT(simulations=30, playout_depth=0, choose="visits").decide(problem, [3.0, 0.0])
    assert problem.meter.transitions == 30
    visits = plan.tree.nodes["visits"]
    assert visits[plan.first_choice] == visits[plan.tree.children(0)].max()


def test_merged_values_respect_the_steps_that_are_left():
    class Annuity(Still):
        """Stay for 0.1 a step, or leave with 1."""

        actions = Discrete(2)

        def reward(self, x, u, x_next, t):
            return 1.0 if u else 0.1

        def done(self, x, u, x_next, t):
            return u == 1

    assert run_episode(Annuity(steps=5), UCT(), 1000).total_reward == pytest.approx(1.4)


def test_merging_comes_close_to_the_optimum_on_frozenlake():
    task = Frozenlake()
    dynamics = Known().bind(task)

    def successes(planner):
        return np.mean(
            [run_episode(task, planner, 3000, s, model=dynamics).success for s in range(60)]
        )

    assert successes(UCT()) > successes(Optimal()) - 0.12 > successes(UCT(merge=False))
