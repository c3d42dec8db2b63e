import json
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import nn

import framework as rl
from forward_models.games.make import as_game
from framework.acting.search.network import Network

TINY = {"simulations": 4, "num_forward_models": 8, "batchsize": 16, "episodes": 6, "device": "cpu", "opening_moves": 2}
TINY |= {"epoch_size": 96, "total_steps": 288, "model_name": "mlp-1x16"}
FLAGS = [word for name, value in TINY.items() for word in (f"--{name}", str(value))]


class Pile:
    """Take one, two or three stones, and the last one wins. Whoever takes three moves again."""

    num_actions, stones = 3, 11

    def initial_state(self):
        return self.stones, 0

    def legal_actions(self, state):
        return range(min(state[0], 3))

    def next_state(self, state, action):
        left = state[0] - action - 1
        return left, state[1] if action == 2 or not left else 1 - state[1]

    def to_move(self, state):
        return state[1]

    def result(self, state):
        return None if state[0] else 1 - 2 * state[1]

    def observe(self, state):
        return np.eye(self.stones + 1)[state[0]]


class RandomTree:
    """A state is the moves so far. The seed decides who moves, what is legal, and where and how the game ends."""

    num_actions = 3

    def __init__(self, seed, results=(-1, 0, 1)):
        self._draws = cache(lambda state: np.random.default_rng([seed, len(state), *state]).random(4))
        self._results = results

    def initial_state(self):
        return ()

    def legal_actions(self, state):
        return [0, 1, 2] if self._draws(state)[0] < 0.5 else [0, 2]

    def next_state(self, state, action):
        return (*state, action)

    def to_move(self, state):
        return int(self._draws(state)[1] < 0.5)

    def result(self, state):
        if len(state) == 4 or (state and self._draws(state)[2] < 0.25):
            return self._results[int(self._draws(state)[3] * len(self._results))]
        return None

    def observe(self, state):
        return self._draws(state)


def minimax(game, state):
    """For player 0."""
    if (result := game.result(state)) is not None:
        return result
    values = [minimax(game, game.next_state(state, action)) for action in game.legal_actions(state)]
    return min(values) if game.to_move(state) else max(values)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, s):
        return self.function(s)


def searcher(kind, game, simulations, function=None, key="policy,value", **more):
    """By default, its network knows nothing."""
    game = as_game(game)
    model = Function(function or (lambda s: (torch.zeros(len(s), game.num_actions), torch.zeros(len(s)))))
    bundle = rl.Bundle({key: model})
    network = Network(bundle, torch.device("cpu"), game.num_actions, lambda output: output, is_duel=game.is_duel)
    return kind(game, network, simulations, **more)


def findings(search, *games):
    states = search.game.replay(games)
    return search.search(states, search.game.look(states))


def train(game, *tables, bundle=None, **options):
    opt = rl.parse_options([], optim="alphazero", **{**TINY, **options})
    agent = rl.make_agent(game, opt, bundle=bundle)
    return rl.run_rl(agent, [{"forward_model_generator": lambda context, partition: game}, *tables], opt)


def encoder(opt, observation_space):
    return nn.Flatten()


def write_random_games(name, path, count, seed=0):
    game, random, lines = as_game(name), np.random.default_rng(seed), []
    for _ in range(count):
        states, actions = game.initial(1), []
        while legal := game.choices(states).actions:
            actions.append(int(random.choice(legal)))
            states = game.step(states, np.array(actions[-1:]))
        lines.append(json.dumps({"actions": actions, "players": ["Ann", "Bo"]}) + "\n")
    Path(path).write_text("".join(lines))
    return path


class Guess:
    """Name a card that nobody sees."""

    num_actions, hidden = 4, True

    def initial_state(self, random):
        return int(random.integers(4)), None

    def legal_actions(self, state):
        return range(4)

    def next_state(self, state, action):
        return state[0], action

    def to_move(self, state):
        return 0

    def result(self, state):
        return None if state[1] is None else 1 if state[0] == state[1] else -1

    def observe(self, state):
        return [1]

    def render(self, state):
        return f"the secret is {state[0]}"
