"""A checkpoint of an OpenSpiel game against OpenSpiel's MCTS bots with random rollouts, from each seat in turn.

moyo train --game openspiel:breakthrough --max_seconds 600 --out runs/breakthrough
python benchmarks/openspiel.py runs/breakthrough
"""

import argparse
from collections import Counter

import numpy as np
import pyspiel

import framework as rl
from framework.acting.search.ratings import wilson

UCT_C, MAX_MEMORY_MB = 2.0, 1000  # as in OpenSpiel's own example, which also turns on the solver


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("--games", type=int, default=100)
    parser.add_argument("--simulations", type=int, default=100)
    parser.add_argument("--opponent_simulations", type=int, default=1000)
    given = parser.parse_args()
    player = rl.load_player(given.checkpoint, given.simulations)
    game, outcomes = pyspiel.load_game(player.game.name.removeprefix("openspiel:")), Counter()
    random = np.random.default_rng(0)
    for number in range(given.games):
        seat, state = number % game.num_players(), game.new_initial_state()
        rollouts = pyspiel.RandomRolloutEvaluator(1, number)
        bot = pyspiel.MCTSBot(game, rollouts, UCT_C, given.opponent_simulations, MAX_MEMORY_MB, True, number, False)
        while not state.is_terminal():
            if state.is_chance_node():
                actions, chances = zip(*state.chance_outcomes(), strict=True)
                state.apply_action(random.choice(actions, p=chances))
            elif state.current_player() == seat:
                state.apply_action(player.analyze(state=state).action)
            else:
                state.apply_action(bot.step(state))
        outcomes[np.sign(state.returns()[seat] - np.delete(state.returns(), seat).max())] += 1
        print(f"After {number + 1} games: won {outcomes[1]}, drew {outcomes[0]}, lost {outcomes[-1]}.", flush=True)
    low, high = wilson(outcomes[1] / given.games, given.games)
    print(f"It wins {outcomes[1] / given.games:.0%} (95% interval {low:.0%} to {high:.0%}).")


if __name__ == "__main__":
    main()
