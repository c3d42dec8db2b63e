import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from examples.games.tictactoe import TicTacToe
from framework.acting.search.anytime import AnytimeSearch, Tuning
from framework.acting.search.puct import PuctSearch
from tests.toy_games import RandomTree, minimax, searcher


def anytime(game, *network):
    batched = searcher(PuctSearch, game, 1, *network)
    return AnytimeSearch(batched.game, batched.network)


def think(search, visits, moves=None):
    with search.running():
        if moves is not None:
            search.start(state := search.game.after(moves), search.game.look(state).legal[0])
        while search.visits < visits and not (search.visits and search.is_finished):
            search.simulate(visits - search.visits)
    return search.lines()


@given(seed=st.integers(0, 10**6))
def test_it_finds_the_minimax_move_with_double_moves_and_draws(seed):
    game = RandomTree(seed, (-1, 0, 1))
    best = think(anytime(game), 2000, [])[0]
    assert minimax(game, (best.moves[0],)) == minimax(game, ())
    assert best.estimates["value"] == minimax(game, ()) * (-1 if game.to_move(()) else 1)


def test_leaves_come_in_batches_and_none_twice():
    sizes = []

    def network(s):
        sizes.append(len(s))
        return torch.zeros(len(s), 9), torch.zeros(len(s))

    lines = think(search := anytime(TicTacToe(), network), 60, [])
    assert (max(sizes), sum(sizes), sum(line.visits for line in lines)) == (8, 61, 60)
    assert not search._trees.edges["pending"][: search._trees.used[1]].any()


def test_the_subtree_of_the_moves_played_is_kept():
    def owning_the_centre(s):
        return torch.zeros(len(s), 9), (s[:, 0, 1, 1] - s[:, 1, 1, 1]) / 2

    best = think(search := anytime(TicTacToe(), owning_the_centre), 150, [])[0]
    assert (best.moves[0], best.estimates["value"]) == (4, pytest.approx(0.5))
    mask = np.arange(9) != 4
    assert not search.advance([4], np.ones(9, bool))  # the kept root could not offer all of these
    assert search.advance([4], mask)
    assert (search.visits, search.lines()[0].moves) == (best.visits - 1, best.moves[1:])
    assert search.mean("value") == pytest.approx(-0.5)
    mask[best.moves[1]] = False
    assert search.advance([], mask)
    assert {line.moves[0] for line in think(search, 200)} <= set(np.flatnonzero(mask))


def test_with_caution_a_better_move_beats_a_more_visited_one():
    def network(s):
        logits = torch.full((len(s), 9), -9.0)
        logits[:, 0], logits[:, 4] = 0, -1
        is_first_turn = s[:, 1].sum((1, 2)) == 0
        began_in_the_centre = torch.where(s.sum((1, 2, 3)) % 2 == 0, s[:, 0, 1, 1], -s[:, 1, 1, 1])
        return logits, 0.2 * began_in_the_centre * ~is_first_turn

    batched, best = searcher(PuctSearch, TicTacToe(), 1, network), []
    for caution in (None, 0.05, 5):
        tuning = Tuning(exploration=20, visits_a_leaf=99, caution=caution)
        best.append(think(AnytimeSearch(batched.game, batched.network, tuning=tuning), 8, [])[0].moves[0])
    assert best == [0, 4, 0]
