"""OpenSpiel's C++ search on its C++ game of catch."""

from typing import Any

import pyspiel
from serve import Work


def catch(column: int, simulations: int, exploration: float) -> Work:
    game = pyspiel.load_game("catch")
    state = game.new_initial_state()
    state.apply_action(column)  # the chance move that drops the ball
    evaluator = pyspiel.RandomRolloutEvaluator(1, 0)
    bot = pyspiel.MCTSBot(game, evaluator, exploration, simulations, 1000, False, 0, False)

    def search(seed: int) -> Any:
        root = bot.mcts_search(state)
        return root.total_reward / root.explore_count

    return search
