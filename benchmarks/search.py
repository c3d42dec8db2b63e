"""Simulations a second in self-play, the network's share of that time, and OpenSpiel's Python MCTS on the same network.

python benchmarks/search.py runs/four
python benchmarks/search.py runs/nine

OpenSpiel's bot gets our planes, from a state that is kept for each of its positions. Making them is not counted.
"""

import argparse
import time
from typing import Any

import numpy as np
import pyspiel
from open_spiel.python.algorithms import mcts

import framework as rl
from framework.acting.search.gumbel import GumbelSearch
from framework.acting.search.network import Network
from framework.acting.search.self_play import SelfPlayCollector


def network_of(player: Any, bfloat16: bool | None) -> Network:
    agent = player.agent
    return Network(agent.bundle, agent.device, player.game.num_actions, agent.actor.next_logits, bfloat16)


def ours(player: Any, seconds: float) -> tuple[float, float]:
    opt, random, inside, started = player.agent.opt, np.random.default_rng(0), [0.0], [0.0]
    search = GumbelSearch(player.game, network_of(player, opt.bfloat16), opt.simulations, random=random)
    collector = SelfPlayCollector(search, opt.num_forward_models, random)
    for _ in range(3):
        collector.step(opt.opening_moves, opt.td_lambda)
    before = player.agent.bundle.register_forward_pre_hook(lambda *_: started.__setitem__(0, time.perf_counter()))
    after = player.agent.bundle.register_forward_hook(lambda *_: inside.append(time.perf_counter() - started[0]))
    began, steps = time.perf_counter(), 0
    with before, after:
        while (spent := time.perf_counter() - began) < seconds:
            collector.step(opt.opening_moves, opt.td_lambda)
            steps += 1
    return steps * opt.num_forward_models * opt.simulations / spent, sum(inside) / spent


class Evaluator(mcts.Evaluator):
    """One pass of the network for each position, as in OpenSpiel's own AlphaZero."""

    def __init__(self, game: Any, evaluate: Any) -> None:
        self.game, self._evaluate, self.uncounted = game, evaluate, 0.0
        self._states, self._outputs = {(): game.initial(1)}, {}

    def _state(self, moves: tuple[int, ...]) -> np.ndarray:
        if moves not in self._states:
            self._states[moves] = self.game.step(self._state(moves[:-1]), np.array([moves[-1]]))
        return self._states[moves]

    def _output(self, state: Any) -> tuple[np.ndarray, float]:
        if (moves := tuple(state.history())) not in self._outputs:
            began = time.perf_counter()
            obs = self.game.look(self._state(moves)).obs
            self.uncounted += time.perf_counter() - began
            logits, values = self._evaluate(obs)
            self._outputs[moves] = logits[0], float(values[0])
        return self._outputs[moves]

    def forget(self) -> None:
        self._outputs.clear()

    def evaluate(self, state: Any) -> np.ndarray:
        return self._output(state)[1] * np.array([-1, 1] if state.current_player() else [1, -1])

    def prior(self, state: Any) -> list[tuple[int, float]]:
        logits = self._output(state)[0][actions := state.legal_actions()]
        weights = np.exp(logits - logits.max())
        return list(zip(actions, (weights / weights.sum()).tolist(), strict=True))


def theirs(player: Any, seconds: float, bfloat16: bool | None) -> float:
    opt, random = player.agent.opt, np.random.RandomState(0)
    game = pyspiel.load_game(f"go(board_size={opt.board_size},komi={opt.komi})" if opt.game == "go" else opt.game)
    with network_of(player, bfloat16).evaluating(10**6) as evaluate:
        evaluator = Evaluator(player.game, evaluate)
        bot = mcts.MCTSBot(game, 2.0, opt.simulations, evaluator, False, random, mcts.SearchNode.puct_value)
        began, simulations, state = time.perf_counter(), 0, game.new_initial_state()
        while (spent := time.perf_counter() - began - evaluator.uncounted) < seconds:
            evaluator.forget()
            simulations += (root := bot.mcts_search(state)).explore_count
            visits = np.array([child.explore_count for child in root.children])
            state.apply_action(root.children[random.choice(len(visits), p=visits / visits.sum())].action)
            state = game.new_initial_state() if state.is_terminal() else state
    return simulations / spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", help="of --game connect_four or --game go")
    parser.add_argument("--seconds", type=float, default=15)
    given = parser.parse_args()
    player = rl.load_player(given.checkpoint)
    speed, share = ours(player, given.seconds)
    print(f"Moyo: {speed:,.0f} simulations/s, with {share:.0%} of the time in the network.", flush=True)
    other = max(theirs(player, given.seconds / 2, bfloat16) for bfloat16 in (False, None))
    print(
        f"OpenSpiel, in the quicker precision: {other:,.0f} simulations/s. Moyo is {speed / other:.1f} times as fast."
    )


if __name__ == "__main__":
    main()
