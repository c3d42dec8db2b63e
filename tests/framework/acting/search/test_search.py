import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from examples.games.tictactoe import TicTacToe
from framework.acting.search.gumbel import GumbelSearch, halving_schedule
from framework.acting.search.network import padded_size
from framework.acting.search.puct import PuctSearch
from framework.acting.search.self_play import value_targets
from framework.errors import Diverged
from tests.toy_games import Pile, RandomTree, findings, minimax, searcher

BOTH = pytest.mark.parametrize("kind", [GumbelSearch, PuctSearch])


@BOTH
@pytest.mark.parametrize("results", [(-1, 0, 1), (-0.5, 0, 0.25, 1)])
@given(seed=st.integers(0, 10**6))
def test_it_finds_the_minimax_move_with_double_moves_draws_and_early_ends(kind, results, seed):
    game = RandomTree(seed, results)
    found, best = findings(searcher(kind, game, 400), []), minimax(game, ())
    assert minimax(game, (found.action[0],)) == best
    assert found.value[0] == pytest.approx(-best if game.to_move(()) else best, abs=0.1)
    assert (found.visits.sum(), found.policy.sum()) == (400, pytest.approx(1))
    assert set(np.flatnonzero(found.policy[0] + found.visits[0])) <= set(game.legal_actions(()))


@BOTH
def test_a_value_keeps_its_sign_when_the_player_moves_again(kind):
    def mover_is_ahead(s):
        return torch.zeros(len(s), 3), torch.full([len(s)], 0.5)

    assert findings(searcher(kind, Pile(), 3, mover_is_ahead), []).action[0] == 2


@BOTH
def test_it_wins_at_once_and_blocks_against_a_network_that_wants_neither(kind):
    def wants_the_last_cell(s):
        return 6 * torch.eye(9)[8].expand(len(s), 9), torch.zeros(len(s))

    found = findings(searcher(kind, TicTacToe(), 200, wants_the_last_cell), [0, 3, 1, 4], [0, 4, 1])
    assert (found.action.tolist(), found.value[0]) == ([2, 2], 1)


@BOTH
def test_games_in_one_batch_do_not_affect_each_other(kind):
    def network(s):
        return s.flatten(1)[:, :9].roll(1, 1), s.flatten(1)[:, 4] / 2

    games, search = [[], [4], [0, 3, 1, 4], [0, 1, 2, 4, 3, 5, 7, 6]], searcher(kind, TicTacToe(), 30, network)
    together = findings(search, *games)
    for row, moves in enumerate(games):
        for ours, alone in zip(together, findings(search, moves), strict=True):
            np.testing.assert_array_equal(ours[row], alone[0])


def test_sequential_halving_spends_each_phase_evenly():
    # 4 actions make 2 phases of 8 simulations: two rounds of four, then four rounds of two.
    assert halving_schedule(16)[4].tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    assert halving_schedule(3)[16].tolist() == [0, 0, 0]
    assert halving_schedule(3)[1].tolist() == [0, 1, 2]


def test_the_policy_target_by_hand():
    priors = torch.tensor([0.5, 0.3, 0.2])
    values = torch.zeros(12).index_put_((torch.tensor([11, 10, 9]),), torch.tensor([0.1, 0.2, -0.4]))
    search = searcher(GumbelSearch, Pile(), 2, lambda s: (priors.log().expand(len(s), 3), s @ values), q_scale=0.1)
    found = findings(search, [])
    # The two likeliest moves hand over, so their q are -0.2 and 0.4. The third gets the mixed value.
    q = np.array([-0.2, 0.4, (0.1 + 2 * (0.5 * -0.2 + 0.3 * 0.4) / 0.8) / 3])
    target = priors.numpy() * np.exp((50 + 1) * 0.1 * q / 2)
    np.testing.assert_allclose(found.policy[0], target / target.sum(), rtol=1e-5)
    assert (found.visits[0].tolist(), found.action[0]) == ([1, 1, 0], 1)


def test_with_noise_and_equal_values_actions_are_drawn_from_the_policy():
    priors = torch.tensor([0.6, 0.3, 0.1])
    search = searcher(
        GumbelSearch,
        Pile(),
        3,
        lambda s: (priors.log().expand(len(s), 3), 0 * s[:, 0]),
        random=np.random.default_rng(0),
    )
    np.testing.assert_allclose(np.bincount(findings(search, *[[]] * 3000).action) / 3000, priors, atol=0.03)


def test_as_a_policy_it_takes_states_and_a_mask_for_the_root():
    search = searcher(GumbelSearch, TicTacToe(), 16)
    states = search.game.replay([[0, 3, 1, 4]])
    assert search.act(states, None, None)[0].tolist() == [2]
    action, extras, _ = search.act(states, torch.arange(9)[None] > 4, None)
    assert (action.tolist(), extras["visits"][0, 2]) == ([5], 0)


def test_a_network_that_gives_nan_stops_the_search():
    with pytest.raises(Diverged):
        findings(searcher(PuctSearch, Pile(), 2, lambda s: (s[:, :3], s[:, 0] / s[:, 0])), [])


def test_value_targets_by_hand():
    assert value_targets([0.0, 0.5], -1, 0.5).tolist() == [0.5 * 0 + 0.5 * -0.25, 0.5 * 0.5 + 0.5 * -1]
    assert value_targets([0.0, 0.5], -1, 1).tolist() == [-1, -1]


def test_batches_are_padded_to_few_sizes():
    assert [padded_size(count) for count in (1, 15, 17, 241, 256, 257)] == [1, 15, 18, 256, 256, 288]
