"""Plays a user's game at random before training, to refuse one that search would get silently wrong."""

from typing import Any

import numpy as np

from forward_models.games.base import Positions, random_actions
from forward_models.games.plain import PlainGame
from forward_models.protocol import ForwardModelError

GAMES, MOVES = 30, 1500  # no new game is begun after either
MIRRORED_GAMES, MIRRORED_MOVES = 4, 12


def check_game(game: PlainGame) -> None:
    random, total = np.random.default_rng(0), 0
    start = game.look(game.initial(1))
    for _ in range(GAMES):
        states, moves = game.initial(1), 0
        if not _same(seen := game.look(states), start):
            raise ForwardModelError(
                f"{game.name}.initial_state gives different states, but a game must be deterministic, "
                "and must keep all that changes in its states"
            )
        while seen.ongoing[0]:
            game.require_end(moves := moves + 1)
            if not total and hasattr(game.game, "symmetries"):
                _check_symmetries(game, seen, random)
            states, seen = _checked_step(game, states, seen, random_actions(seen.legal, random))
        if (total := total + moves) >= MOVES:
            break
    if hasattr(game.game, "symmetries"):
        for _ in range(MIRRORED_GAMES):
            _follow_images(game, random)


def _same(one: Positions, other: Positions) -> bool:
    return all(np.array_equal(a, b, equal_nan=True) for a, b in zip(one, other, strict=True))


def _checked_step(
    game: PlainGame, states: np.ndarray, before: Positions, actions: np.ndarray
) -> tuple[np.ndarray, Positions]:
    if not _same(game.look(states), before):
        raise ForwardModelError(f"{game.name} describes one state in different ways, but a game must be deterministic")
    following = game.step(states, actions)
    if following[0] is None or not _same(game.look(states), before):
        raise ForwardModelError(
            f"{game.name}.next_state changes its argument, or returns nothing. "
            "Search comes back to a state many times, so it must return a changed copy"
        )
    after = game.look(following)
    if not _same(game.look(game.step(states, actions)), after):
        raise ForwardModelError(
            f"{game.name}.next_state gives different states for one move, but a game must be deterministic, "
            "and next_state must not change its argument"
        )
    return following, after


def _check_symmetries(game: PlainGame, seen: Positions, random: np.random.Generator) -> None:
    policy = (seen.legal[0] * random.random(game.num_actions)).astype(np.float32)
    pairs: Any = game.game.symmetries(seen.obs[0].copy(), policy.copy())
    wanted = [game.observation_shape, policy.shape]
    for pair in [()] if pairs is None else pairs:
        if not isinstance(pair, tuple | list) or [np.shape(part) for part in pair] != wanted:
            raise ForwardModelError(
                f"{game.name}.symmetries must list pairs of an observation of shape {list(wanted[0])} "
                f"and a policy of shape {list(wanted[1])}"
            )
        if not np.allclose(np.sort(pair[1]), np.sort(policy)):
            raise ForwardModelError(f"{game.name}.symmetries must only reorder the numbers of the policy")


def _images(game: PlainGame, seen: Positions) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each image of the observation, and of a policy that holds one more than the number of each legal action."""
    policy = (seen.legal[0] * np.arange(1, game.num_actions + 1)).astype(np.float32)
    pairs = game.game.symmetries(seen.obs[0].copy(), policy / policy.sum())
    return [(np.asarray(obs, np.float32), np.rint(np.asarray(image) * policy.sum())) for obs, image in pairs]


def _follow_images(game: PlainGame, random: np.random.Generator) -> None:
    """Beside a game, play its image under each symmetry that keeps the first position: the moves must match."""
    states = game.initial(1)
    images = _images(game, seen := game.look(states))
    twins = {number: states for number, (obs, _) in enumerate(images) if np.array_equal(obs, seen.obs[0])}
    for _ in range(MIRRORED_MOVES):
        action = random_actions(seen.legal, random)
        states = game.step(states, action)
        if not (seen := game.look(states)).ongoing[0] or len(following := _images(game, seen)) != len(images):
            return
        for number, twin in list(twins.items()):
            claimed = np.flatnonzero(images[number][1] == action[0] + 1)
            found = _move_to(game, twin, following[number][0], claimed)
            if found is None:  # the list has another order here, so nothing more can be told
                del twins[number]
            elif found not in claimed:
                raise ForwardModelError(
                    f"{game.name}.symmetries changes the observation and the policy in different ways: in pair "
                    f"{number}, the action {action[0]} should become {found}. Apply each symmetry to both"
                )
            else:
                twins[number] = game.step(twin, np.array([found]))
        images = following


def _move_to(game: PlainGame, states: np.ndarray, obs: np.ndarray, likely: np.ndarray) -> int | None:
    """A legal action after which the game is seen as `obs`."""
    legal = np.flatnonzero(game.look(states).legal[0]).tolist()
    for action in sorted(legal, key=lambda each: each not in likely):
        after = game.look(game.step(states, np.array([action])))
        if after.ongoing[0] and np.array_equal(after.obs[0], obs):
            return action
    return None
