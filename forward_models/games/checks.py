"""Plays a user's game at random before training, to refuse one that search would get silently wrong."""

from typing import Any

import numpy as np

from forward_models.games.base import Positions, random_actions
from forward_models.games.chance import batched
from forward_models.games.checks_of_chance import are_equal, look_alike, require_all_shown, stray_chance
from forward_models.games.plain import PlainGame
from forward_models.games.returns import is_duel_result
from forward_models.protocol import ForwardModelError

GAMES, MOVES = 30, 1500  # no new game is begun after either
MIRRORED_GAMES, MIRRORED_MOVES = 4, 12
COMPARED_PLIES = 20  # in which whole states are compared, as they are at the end


def checked(own: Any) -> PlainGame:
    """Only its results can tell whether it is a duel, so at first it is played as if it were none."""
    game, random = batched(own), np.random.default_rng(0)
    game.reads_score = False  # a duel may have a method of that name for its own use
    results, total = [], 0
    for seed in range(GAMES):
        last, moves = _checked_game(game, seed, random)
        results.append(own.result(game.own_state(last)))
        if (total := total + moves) >= MOVES:
            break
    game = batched(own, game.num_players == 2 and all(map(is_duel_result, results)))
    if game.has_chance and not game.hidden:
        require_all_shown(game, random)
    if hasattr(own, "symmetries") and not game.has_chance:
        for _ in range(MIRRORED_GAMES):
            _follow_images(game, random)
    return game


def _checked_game(game: PlainGame, seed: int, random: np.random.Generator) -> tuple[np.ndarray, int]:
    """Its last state and its length. A twin gets the same seed and moves, and must stay the same."""
    states, twin, moves = game.dealt([seed]), game.dealt([seed]), 0
    if not look_alike(seen := game.look(states), game.look(twin)) or _differ(game, states, twin):
        raise stray_chance(game, "initial_state")
    while seen.ongoing[0]:
        game.require_end(moves := moves + 1)
        if not seed and hasattr(game.game, "symmetries"):
            _check_symmetries(game, seen, random)
        actions = random_actions(seen.legal, random)
        states, twin = _checked_step(game, states, seen, actions), game.step(twin, actions)
        seen = game.look(states)
        is_compared = moves <= COMPARED_PLIES or not seen.ongoing[0]
        if not look_alike(seen, game.look(twin)) or (is_compared and _differ(game, states, twin)):
            raise stray_chance(game, "next_state")
    return states, moves


def _differ(game: PlainGame, states: np.ndarray, twin: np.ndarray) -> bool:
    return are_equal(game.own_state(states), game.own_state(twin)) is False


def _checked_step(game: PlainGame, states: np.ndarray, before: Positions, actions: np.ndarray) -> np.ndarray:
    if not look_alike(game.look(states), before):
        raise ForwardModelError(f"{game.name} describes one state in different ways, but a game must be deterministic")
    following = game.step(states, actions)
    if game.own_state(following) is None or not look_alike(game.look(states), before):
        raise ForwardModelError(
            f"{game.name}.next_state changes its argument, or returns nothing. "
            "Search comes back to a state many times, so it must return a changed copy"
        )
    if not look_alike(game.look(following), game.look(game.step(states, actions))):
        raise stray_chance(game, "next_state")
    return following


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
