"""What users of other libraries have run into with puzzles, dice, several players and turns."""

import numpy as np
import pyspiel
import pytest
import torch

import framework as rl
from examples.games.puzzle import SOLVED, EightPuzzle
from examples.games.three_in_a_row import ThreeInARow
from forward_models.protocol import ForwardModelError
from framework.acting.search.circles import Trail
from framework.acting.search.gumbel import GumbelSearch
from tests.toy_games import TINY, findings, searcher


def test_a_puzzle_without_a_limit_is_refused():
    """suragnair/alpha-zero-general#136, jonathan-laurent/AlphaZero.jl#47"""

    class Endless(EightPuzzle):
        def result(self, state):
            return 1 if state[0] == SOLVED else None

    with pytest.raises(ForwardModelError, match="limit"):
        rl.make_agent(Endless(), rl.parse_options([], optim="alphazero", **TINY))


def test_returns_that_are_shifted_and_scaled_are_searched_alike():
    """opendilab/LightZero#359, jonathan-laurent/AlphaZero.jl#88"""

    class Shifted(ThreeInARow):
        def score(self, state):
            return [1] * 3

        def result(self, state):
            return None if (result := super().result(state)) is None else np.array(result) / 2 + 1

    def knows_nothing(s):
        return torch.zeros(len(s), 25), torch.zeros(len(s)), torch.zeros(len(s), 2)

    searches = (
        searcher(GumbelSearch, game, 200, knows_nothing, "policy,value,other_values")
        for game in (ThreeInARow(), Shifted())
    )
    plain, shifted = (findings(search, [0, 5, 10, 1, 6, 12]) for search in searches)
    assert plain.action == shifted.action == 2 and plain.policy == pytest.approx(shifted.policy, abs=0.01)


@pytest.mark.parametrize(("name", "flags"), [("pig(winscore=10)", TINY), ("spades", {"model_name": "mlp-1x8"})])
def test_a_checkpoint_plays_openspiels_own_states_between_the_rolls(name, flags):
    """google-deepmind/open_spiel#972, #1446, #1214"""
    sizes = {"total_steps": 60, "num_forward_models": 2, "episodes": 2}
    player = rl.load_player(rl.train(rl.parse_options([], game=f"openspiel:{name}", **flags | sizes)).out)
    state, random, moves = pyspiel.load_game(name).new_initial_state(), np.random.default_rng(0), 0
    while not state.is_terminal() and moves < 20:
        if state.is_chance_node():
            with pytest.raises(rl.UsageError, match="chance moves next"):
                player.analyze(state=state)
            state.apply_action(random.choice(state.legal_actions()))
        else:
            action = player.analyze(state=state).action
            assert action in state.legal_actions()
            state.apply_action(action)
            moves += 1
    assert moves


def test_a_puzzle_leaves_a_circle_unless_it_pays():
    """suragnair/alpha-zero-general#187"""
    position, policy = np.zeros(2), np.array([0.1, 0, 0.6, 0.3])
    trail = Trail()
    assert [trail.choose(position, -move, 2, policy) for move in range(4)] == [2, 3, 0, 2]
    trail = Trail()
    assert [trail.choose(position, move, 2, policy) for move in range(3)] == [2, 2, 2]
