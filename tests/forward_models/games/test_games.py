"""What every game must pass, and each built-in one against another implementation."""

import random

import numpy as np
import pyspiel
import pytest
import torch

from bundles import BundleError
from bundles.games import game_network
from examples.games.tictactoe import TicTacToe
from forward_models import ForwardModelError
from forward_models.games.base import random_actions
from forward_models.games.make import as_game
from forward_models.games.openings import random_openings
from forward_models.go import referee, rules
from forward_models.go.board import Board, encode
from forward_models.go.features import Features
from forward_models.go.game import GoGame
from tests.toy_games import Pile


def go(size=5):
    return GoGame(Features("tactical", True, size, True), size, 0.5)


def random_game(game, seed):
    draw, states = np.random.default_rng(seed), game.initial(1)
    while (seen := game.look(states)).ongoing[0]:
        action = random_actions(seen.legal, draw)
        yield states, seen, int(action[0])
        states = game.step(states, action)
    yield states, seen, None


@pytest.mark.parametrize(
    "name",
    [
        "connect_four",
        "chess",
        go,
        TicTacToe,
        Pile,
        "openspiel:othello",
        "openspiel:mancala",
        "openspiel:hex(board_size=4)",
    ],
)
def test_a_batch_plays_as_its_rows_do_and_leaves_its_states_alone(name):
    game = as_game(go() if name is go else name)
    games = [list(random_game(game, seed)) for seed in range(4)]
    moves = [[action for _, _, action in each[: len(each) // 2]] for each in games]
    seen = game.look(states := game.replay(moves))
    game.step(states, seen.legal.argmax(1))
    for row, each in enumerate(games):
        for ours, alone in zip(game.look(states)[:4], each[len(each) // 2][1][:4], strict=True):
            np.testing.assert_array_equal(ours[row], alone[0])
        assert abs(each[-1][1].result[0]) <= 1
    targets = {"policy": seen.legal.astype(np.float32)}
    obs, turned, _ = game.augment(game.store(states, seen.obs), targets, np.linspace(0, 0.99, 4))
    assert (obs.shape[1:], obs.dtype) == (game.observation_shape, np.float32)
    np.testing.assert_array_equal(turned["policy"].sum(1), seen.legal.sum(1))
    assert [len(part) for part in game.look(states[:0])[:4]] == [0] * 4
    assert game.look(random_openings(game, np.full(8, 200), np.random.default_rng(0))[0]).ongoing.all()


def test_connect_four_matches_openspiel():
    game, results = as_game("connect_four"), set()
    for seed in range(400):
        theirs = pyspiel.load_game("connect_four").new_initial_state()
        for _, seen, action in random_game(game, seed):
            if action is not None:
                assert np.flatnonzero(seen.legal[0]).tolist() == theirs.legal_actions()
                assert seen.mover[0] == theirs.current_player()
                theirs.apply_action(action)
        assert (theirs.is_terminal(), theirs.returns()[0]) == (True, seen.result[0])
        results.add(theirs.returns()[0])
    assert results == {-1, 0, 1}


@pytest.mark.parametrize("size", [5, 6, 9, 19])
def test_go_matches_the_referee_and_the_planes_of_the_records(size):
    game, features, verdicts_seen = go(size), Features("tactical", True, size, True), set()
    for seed in range(2000 // size**2):
        board = Board(size, 0.5)
        for states, seen, action in random_game(game, seed):
            verdicts_seen |= set(verdicts := board.verdicts(board.mover))
            np.testing.assert_array_equal(seen.legal[0], verdicts > referee.OWN_EYE)
            assert (
                action is None or game.choices(states).actions == np.flatnonzero(verdicts >= referee.OWN_EYE).tolist()
            )
            np.testing.assert_array_equal(seen.obs, encode(features, [board], [board.mover], 9))
            assert board.is_over == (action is None)
            if action is not None:
                board.play(action, board.mover)
        assert seen.result[0] == np.sign(board.count(np.zeros(size * size, bool))[1])
    assert size > 5 or verdicts_seen == set(range(7))


def test_go_goes_on_from_a_board_with_a_handicap():
    game, board, draw = go(), Board(5, 0.5, [(6, rules.BLACK), (18, rules.BLACK)]), random.Random(0)
    while not board.is_over:
        action = draw.choice(np.flatnonzero(board.verdicts(board.mover) > referee.OWN_EYE))
        states = game.step(game.state_of(board, board.mover), np.array([action]))
        board.play(action, board.mover)
        np.testing.assert_array_equal(game.board_of(states[0]).stones, board.stones)
        np.testing.assert_array_equal(game.look(states).legal[0], board.verdicts(board.mover) > referee.OWN_EYE)
    assert len(board.moves) > 20


@pytest.mark.parametrize(("name", "count"), [("connect_four", 2), (go, 8), (TicTacToe, 8)])
def test_a_symmetry_turns_the_observation_and_the_policy_alike(name, count):
    game, moves = as_game(go() if name is go else name), [0, 1, 5]
    states = game.replay([moves] * 100)
    order = np.zeros((100, game.num_actions), np.float32)
    order[:, moves] = [1, 2, 3]
    obs, targets, symmetry = game.augment(
        game.store(states, game.look(states).obs), {"policy": order}, np.arange(100) / 100
    )
    turned = targets["policy"].argsort(1)[:, -3:].tolist()
    np.testing.assert_array_equal(obs, game.look(game.replay(turned)).obs)
    assert len(set(map(tuple, turned))) == len(set(symmetry)) == count
    assert turned[symmetry.argmin()] == moves


def broken(**methods):
    return type("Broken", (Pile,), methods)


def in_place(self, state, action):
    state[:] = Pile.next_state(self, state, action)
    return state


@pytest.mark.parametrize(
    ("game", "cause"),
    [
        (broken(initial_state=lambda self: [11, 0], next_state=in_place), "next_state changes its argument"),
        (broken(next_state=lambda self, state, action: None), "returns nothing"),
        (broken(next_state=lambda s, state, a: Pile.next_state(s, state, random.randint(0, a))), "deterministic"),
        (broken(initial_state=lambda self: (random.randint(1, 11), 0)), "deterministic"),
        (broken(next_state=lambda self, state, action: state), "has not ended after 5,000 moves"),
        (broken(result=lambda self, state: None), r"no legal move, and no result either, in the state \(0, "),
        (broken(result=lambda self, state: 0), "return None until the game ends"),
        (broken(result=lambda self, state: None if state[0] else (1, 2, 3)), "one for each of the two players"),
        (broken(result=lambda self, state: None if state[0] else np.nan), "result returned nan"),
        (broken(num_players=3), "a number for each of 3 players"),
        (broken(num_players=0), "num_players must be"),
        (broken(result=lambda self, state: None if state[0] else True), "result returned True"),
        (broken(to_move=lambda self, state: 1 - 2 * state[1]), "to_move returned -1"),
        (broken(legal_actions=lambda self, state: [0, 3]), "from 0 to 2, but it gave 3"),
        (broken(legal_actions=lambda self, state: [0, -1]), "but it gave -1"),
        (broken(legal_actions=lambda self, state: np.ones(3, bool)), "must list integers"),
        (broken(legal_actions=lambda self, state: [(0, 1), (1, 1)]), r"but it gave \(\d, 1\)"),
        (broken(observe=lambda self, state: np.ones(state[0])), "must keep one shape"),
        (broken(observe=lambda self, state: {"left": 1}), "one array of numbers"),
        (broken(observe=lambda self, state: [np.nan]), "not finite"),
        (broken(symmetries=lambda self, obs, policy: (obs, policy)), "must list pairs"),
        (broken(symmetries=lambda self, obs, policy: [(obs, 2 * policy)]), "only reorder"),
        (broken(num_actions=None), "num_actions must be"),
        (object, "it lacks num_actions, initial_state"),
        ("openspiel:mfg_crowd_modelling", "mean-field"),
        ("openspiel:coin_game", "no tensor"),
        ("openspiel:oshi_zumo", "simultaneous moves"),
        ("openspiel:otello", "did you mean othello"),
        ("openspiel:hex(size=3)", "cannot load hex"),
        ("connect4", "use chess, connect_four, go, openspiel:NAME or module:Class"),
    ],
)
def test_a_game_that_cannot_be_played_is_refused_with_the_cause(game, cause):
    random.seed(0)
    with pytest.raises(ForwardModelError, match=cause):
        as_game(game)


def test_the_owners_of_an_ended_game_of_go_turn_with_its_planes():
    game = go(5)
    states = game.replay([[1, 2, 6, 7, 11, 12, 16, 17, 21, 22, 25, 25]] * 50)  # Black has two columns
    targets = game.final_targets(states)
    assert (targets["ownership"][0].tolist(), targets["score"][0]) == ([1, 1, -1, -1, -1] * 5, -5.5)
    obs, turned, _ = game.augment(game.store(states, None), targets, np.arange(50) / 50)
    np.testing.assert_array_equal(turned["ownership"], (obs[:, 14] - obs[:, 15]).reshape(50, 25))  # the nearer side


@pytest.mark.parametrize("forgotten", ["policy", "observation"])
def test_symmetries_that_forget_one_half_are_refused(forgotten):
    class Forgetful(TicTacToe):
        def symmetries(self, observation, policy):
            pairs = super().symmetries(observation, policy)
            return [(seen, policy) if forgotten == "policy" else (observation, image) for seen, image in pairs]

    with pytest.raises(ForwardModelError, match="symmetries changes the observation and the policy in different"):
        as_game(Forgetful)


def test_gomoku_is_a_square_board():
    game = as_game("openspiel:gomoku(size=7)")
    before, after = (game.look(game.after(moves)).obs[0, :2] for moves in ([], [2 * 7 + 5]))
    assert game.observation_shape == (4, 7, 7)
    assert np.argwhere((before != after).any(0)).tolist() == [[2, 5]]


def test_a_network_refuses_a_batch_of_another_shape():
    with pytest.raises(BundleError, match="observations of shape"):
        game_network("resnet-1x4", (2, 3, 3), 9, False)(torch.zeros(4, 3, 3))
