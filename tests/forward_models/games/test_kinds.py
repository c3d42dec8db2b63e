"""Games with chance, hidden information and any number of players."""

import random

import numpy as np
import pyspiel
import pytest
from pettingzoo.classic.tictactoe import tictactoe

from examples.games.kuhn import Kuhn
from examples.games.pig import ROLL, Pig
from examples.games.puzzle import EightPuzzle
from examples.games.three_in_a_row import ThreeInARow
from forward_models import ForwardModelError
from forward_models.games.base import random_actions
from forward_models.games.make import as_game
from tests.toy_games import Guess, Pile


def played(game, seed, most=10_000):
    draw, states, moves = np.random.default_rng(seed), game.dealt([seed]), []
    while (seen := game.look(states)).ongoing[0] and len(moves) < most:
        moves.append(int(random_actions(seen.legal, draw)[0]))
        states = game.step(states, np.array(moves[-1:]))
    return moves, seen


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        (EightPuzzle, (1, False, True, False)),
        (Pig, (2, True, True, False)),
        (ThreeInARow, (3, False, False, False)),
        (Kuhn, (2, False, True, True)),
        ("openspiel:2048", (1, False, True, False)),
        ("openspiel:backgammon", (2, True, True, False)),
        ("openspiel:pig(players=3,winscore=20)", (3, False, True, False)),
        ("openspiel:leduc_poker", (2, False, True, True)),
        ("openspiel:negotiation", (2, False, True, True)),
        ("openspiel:turn_based_simultaneous_game(game=matrix_rps())", (2, False, False, True)),
        ("pettingzoo.classic.tictactoe.tictactoe:env", (2, False, True, True)),
    ],
)
def test_a_seed_and_its_moves_give_the_same_game_in_any_batch(name, kind):
    game = as_game(name)
    assert (game.num_players, game.is_duel, game.has_chance, game.hidden) == kind
    games = [played(game, seed) for seed in range(3)]
    again = game.look(game.replay([moves for moves, _ in games], range(3)))
    assert not again.ongoing.any()
    np.testing.assert_array_equal(again.returns(), np.concatenate([seen.returns() for _, seen in games]))


def test_real_dice_are_fair_and_a_search_learns_nothing_of_them():
    game, count = as_game(Pig), 6000
    states, rolls = game.dealt(range(count)), np.full(count, ROLL)

    def faces(following):
        return np.array([max(state[3], 1) for state in game.own_states(following)])

    real = faces(game.step(states, rolls))
    imagined = np.array([faces(game.imagine(states, rolls, np.full(count, draw))[0]) for draw in range(6)])
    for each in (real, imagined[0], imagined[5]):
        np.testing.assert_allclose(np.bincount(each)[1:] / count, 1 / 6, atol=0.02)
    np.testing.assert_allclose((imagined == real).mean(1), 1 / 6, atol=0.02)
    assert np.mean([len(set(column)) for column in imagined.T]) > 4.8  # independent draws would show about four faces


def test_only_a_move_that_draws_counts_as_chance():
    game = as_game(Pig)
    states = game.from_own_state((0, 0, 0, 5)).repeat(2)
    assert game.imagine(states, np.array([0, 1]), np.zeros(2, int))[1].tolist() == [True, False]


def test_openspiels_chance_has_its_odds():
    game = as_game("openspiel:2048")
    tiles = np.concatenate([state.observation_tensor() for state in game.own_states(game.dealt(range(2000)))])
    assert (tiles == 4).sum() / (tiles > 0).sum() == pytest.approx(0.1, abs=0.015)


def can_slide(planes):
    """Up, right, down and left."""
    turned = [np.rot90(planes.argmax(0), turns) for turns in range(4)]
    return [((up[1:] > 0) & ((up[:-1] == 0) | (up[:-1] == up[1:]))).any() for up in turned]


def test_the_symmetries_of_2048_turn_its_moves_with_its_tiles():
    game = as_game("openspiel:2048")
    seen = game.look(game.dealt(range(400)))
    obs, turned, _ = game.augment(seen.obs, {"policy": seen.legal}, np.arange(400) / 400)
    assert not seen.legal.all() and turned["policy"].tolist() == list(map(can_slide, obs))


def test_a_hidden_game_of_openspiel_shows_only_the_movers_card():
    game, states = as_game("openspiel:kuhn_poker"), []
    for cards in ([0, 1], [0, 2], [1, 2]):
        states.append(state := pyspiel.load_game("kuhn_poker").new_initial_state())
        list(map(state.apply_action, cards))
    first, second, third = (game.from_own_state(state) for state in states)
    assert (game.look(first).obs == game.look(second).obs).all() and (
        game.look(first).obs != game.look(third).obs
    ).any()
    assert game.render_for(first, 0) == game.render_for(second, 0) != game.render_for(third, 0)
    with pytest.raises(ForwardModelError, match="chance moves next"):
        game.from_own_state(pyspiel.load_game("kuhn_poker").new_initial_state())


def changed(game, **members):
    return type(game.__name__, (game,), members)


OWN = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("game", "cause"),
    [
        (changed(Guess, initial_state=lambda self: (random.randrange(4), None)), "initial_state a parameter `random`"),
        (changed(Guess, initial_state=lambda self, random: (OWN.random(), None)), "initial_state a parameter `random`"),
        (changed(Pig, next_state=lambda s, state, a: Pig.next_state(s, state, a, OWN)), "next_state a parameter"),
        (changed(Guess, hidden=False), "Set hidden = True"),
    ],
)
def test_chance_that_cannot_be_repeated_or_could_be_read_is_refused(game, cause):
    random.seed(0)
    with pytest.raises(ForwardModelError, match=cause):
        as_game(game)


def test_a_duel_keeps_a_score_of_its_own_and_other_units_make_it_none():
    assert as_game(changed(Pile, score=lambda self, state, player: 1 / 0)).is_duel
    game = as_game(changed(Pile, result=lambda self, state: None if state[0] else 50 - 100 * state[1]))
    assert (game.is_duel, game.look(game.replay([[2, 2, 2, 1]])).returns().tolist()) == (False, [[50, -50]])


def test_a_deal_that_is_already_over_is_void():
    game = as_game(changed(Pile, initial_state=lambda self, random: (int(random.integers(3)), 0)))
    assert {state[0] for state in game.dealt(range(40))} == {1, 2}


def test_an_environment_pays_each_agent_and_cannot_go_back():
    game = as_game(tictactoe.env())
    assert game.look(game.replay([[0, 3, 1, 4, 2], [0, 3, 1, 4, 8, 5]])).returns().tolist() == [[1, -1], [-1, 1]]
    game.step(states := game.initial(1), np.array([0]))
    with pytest.raises(ForwardModelError, match="cannot go back"):
        game.step(states, np.array([1]))
