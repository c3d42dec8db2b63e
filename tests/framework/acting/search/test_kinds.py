"""The search with chance, rewards on the way, and any number of players."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from examples.games.kuhn import Kuhn
from examples.games.pig import HOLD, ROLL, Pig
from examples.games.three_in_a_row import ThreeInARow
from framework.acting.search.anytime import AnytimeSearch
from framework.acting.search.gumbel import GumbelSearch
from framework.acting.search.puct import PuctSearch
from framework.acting.search.ratings import share_of_stakes
from framework.acting.search.self_play import value_targets
from framework.errors import UsageError
from tests.toy_games import RandomTree, findings, searcher

BOTH = pytest.mark.parametrize("kind", [GumbelSearch, PuctSearch])
THREE = "policy,value,other_values"


class Spoils(RandomTree):
    """Three players, with returns that do not add up."""

    num_players = 3

    def __init__(self, seed, unit):
        super().__init__(seed)
        self._seed, self._unit = seed, unit

    def to_move(self, state):
        return int(3 * self._draws(state)[1])

    def result(self, state):
        if super().result(state) is None:
            return None
        return self._unit * np.random.default_rng([self._seed, 9, len(state), *state]).random(3)


def max_n(game, state):
    if (result := game.result(state)) is not None:
        return result
    following = [max_n(game, game.next_state(state, action)) for action in game.legal_actions(state)]
    return max(following, key=lambda returns: returns[game.to_move(state)])


def knows_nothing(actions):
    return lambda s: (torch.zeros(len(s), actions), torch.zeros(len(s)), torch.zeros(len(s), 2))


@pytest.mark.parametrize("unit", [1e-4, -1, 1e6])
@given(seed=st.integers(0, 10**6))
def test_each_of_three_players_goes_by_its_own_return_in_any_units(unit, seed):
    game = Spoils(seed, unit)
    found, mover = findings(searcher(PuctSearch, game, 3000, knows_nothing(3), THREE), []), game.to_move(())
    assert max_n(game, (found.action[0],))[mover] == pytest.approx(max_n(game, ())[mover], abs=0.05 * abs(unit))


@BOTH
def test_a_value_goes_to_the_player_it_is_for(kind):
    def the_last_mover_gains_by_the_centre(s):
        return torch.zeros(len(s), 25), 0 * s[:, 0, 0, 0], torch.stack([s[:, 2, 0, 0], s[:, 2, 2, 2]], 1)

    search = searcher(kind, ThreeInARow(), 4, the_last_mover_gains_by_the_centre, THREE)
    states = search.game.replay([[1]])
    mask = np.isin(np.arange(25), [0, 12])[None]
    assert search.search(states, search.game.look(states), mask).action.tolist() == [12]


class Toll:
    """The first road pays 3 at once, and the second nothing. The network knows what follows."""

    num_players, num_actions = 1, 2

    def initial_state(self):
        return ()

    def legal_actions(self, state):
        return [0, 1]

    def next_state(self, state, action):
        return (*state, action)

    def score(self, state):
        return 100 + 3 * (state[:1] == (0,))

    def result(self, state):
        return self.score(state) if len(state) == 9 else None

    def observe(self, state):
        return [state[:1] == (1,)]


@BOTH
@pytest.mark.parametrize(("later", "action"), [(2, 0), (4, 1)])
def test_what_is_earned_on_the_way_adds_to_what_is_still_to_come(kind, later, action):
    found = findings(searcher(kind, Toll(), 30, lambda s: (torch.zeros(len(s), 2), later * s[:, 0])), [])
    assert (found.action[0], found.value[0]) == (action, pytest.approx(100 + max(later, 3), abs=0.6))


class Bet(Toll):
    """Take what is sure, or roll a die for its points."""

    def __init__(self, sure):
        self.sure = sure

    def next_state(self, state, action, random):
        return (int(random.integers(1, 7)) if action else self.sure,)

    def score(self, state):
        return 0

    def result(self, state):
        return state[0] if state else None


@BOTH
@pytest.mark.parametrize(("sure", "action"), [(3, 1), (4, 0)])
def test_chance_counts_by_its_mean_whatever_the_real_roll_will_be(kind, sure, action):
    search = searcher(kind, Bet(sure), 100)
    states = search.game.dealt(range(50))
    found = search.search(states, search.game.look(states))
    assert (found.action == action).mean() > 0.9
    assert found.value.mean() == pytest.approx(max(sure, 3.5), abs=0.25)


def points_decide(s):
    return torch.zeros(len(s), 2), s[:, 0] + s[:, 2] - s[:, 1]


@BOTH
def test_in_pig_it_rolls_with_little_at_stake_and_holds_with_much(kind):
    search = searcher(kind, Pig(), 60, points_decide)
    states = np.concatenate([search.game.from_own_state((1, 10, 10, turn)) for turn in (2, 60)])
    assert search.search(states, search.game.look(states)).action.tolist() == [ROLL, HOLD]


def test_a_long_search_keeps_its_tree_over_a_sure_move_only():
    network = (short := searcher(PuctSearch, Pig(), 1, points_decide)).network
    search, legal = AnytimeSearch(short.game, network), np.ones(2, bool)
    with search.running():
        search.start(short.game.from_own_state((0, 10, 10, 60)), legal)
        while search.visits < 200:
            search.simulate(8)
    assert search.lines()[0].moves[0] == HOLD
    assert not search.advance([ROLL], legal)
    assert search.advance([HOLD], np.array([True, False]))


@pytest.mark.parametrize(("game", "cause"), [(Kuhn, "hidden information"), (ThreeInARow, "a value for each player")])
def test_a_search_that_would_go_wrong_is_refused(game, cause):
    with pytest.raises(UsageError, match=cause):
        searcher(GumbelSearch, game, 2)


def test_a_players_targets_pass_through_the_turns_of_others():
    assert value_targets([2.0, np.nan, 6.0, np.nan], 10, 0.5).tolist() == [5, 8, 8, 10]


def test_games_count_by_their_stakes():
    assert share_of_stakes(np.array([1, 1, 0, -1])) == 2.5 / 4
    assert share_of_stakes(np.array([1, 1, -2])) == share_of_stakes(np.zeros(3)) == 0.5
