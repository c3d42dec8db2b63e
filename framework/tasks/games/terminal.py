"""A game between a player and a person who types moves."""

from typing import Any

import numpy as np

from forward_models.games.base import BatchedGame
from framework.errors import UsageError
from framework.tasks.games.analysis import Analysis
from framework.tasks.games.player import Player

COMMANDS = "Type a move, or hint, undo or quit."
LISTED = 40  # legal moves, at most


def _analysis(player: Player, states: np.ndarray) -> Analysis:
    return next(player.analyses(player.game, player.as_seen(states)))


def _ending(game: BatchedGame, returns: np.ndarray, seat: int) -> str:
    if game.is_cooperative:
        return f"Your result is {returns[seat]:g}."
    lead = returns[seat] - np.delete(returns, seat).max()
    verdict = "You win." if lead > 0 else "You lose." if lead < 0 else "It is a draw."
    return verdict if game.is_duel else f"{verdict} The results are {', '.join(f'{each:g}' for each in returns)}."


def _ask(player: Player, states: np.ndarray, can_undo: bool) -> int | str:
    """An action, or `undo` or `quit`."""
    game = player.game
    names = {action: game.action_name(states, action) for action in game.choices(states).actions}
    numbers = {str(action): action for action in names}
    shown = ", ".join(list(names.values())[:LISTED]) + (", ..." if len(names) > LISTED else "")
    while True:
        try:
            typed = input("Your move: ").strip()
        except EOFError:
            return "quit"
        word, named = typed.casefold(), game.action_named(states, typed, list(names))
        if (action := numbers.get(typed) if named is None else named) is not None:
            return action
        if word in ("quit", "exit", "q"):
            return "quit"
        if word == "undo" and can_undo:
            return word
        if word == "hint":
            analysis = _analysis(player, states)
            print(f"Moyo would play {names[analysis.action]}, and values your position at {analysis.value:+.2f}.")
        elif word == "undo":
            print("There is no undo in a game that hides something." if game.hidden else "You have no move to undo.")
        else:
            print(f"{typed!r} is not a legal move. The legal ones are: {shown}. {COMMANDS}")


def _reply(player: Player, states: np.ndarray, mover: int) -> int:
    """Where something is hidden, the move may be secret, and the value would give the cards away."""
    game, found = player.game, _analysis(player, states)
    who = "Moyo" if game.num_players == 2 else f"Moyo, as player {mover + 1},"
    told = f"plays {found.name}, and values its position at {found.value:+.2f}"
    print(f"{who} {'has moved' if game.hidden else told}.")
    return found.action


def play_in_terminal(player: Player, seat: int) -> dict[str, Any]:
    """The person is player `seat`. The result is theirs, or None if they leave early."""
    game, moves = player.game, list[int]()
    if seat >= game.num_players:
        raise UsageError(f"{game.name} has no player {seat + 1}, only {game.num_players}")
    own_turns: list[tuple[int, np.ndarray]] = []  # the number of moves before each, and its state
    (seed,) = game.new_seeds(1, player.random)
    states, deal = game.dealt([seed]), {"seed": seed} if game.has_chance else {}
    place = f"the {('first', 'second')[seat]} player" if game.num_players == 2 else f"player {seat + 1}"
    print(f"You are {place} of {game.name}. {COMMANDS}")
    while (seen := game.look(states)).ongoing[0]:
        if seen.mover[0] != seat:
            answer: int | str = _reply(player, states, int(seen.mover[0]))
        else:
            print(f"\n{game.render_for(states, seat)}\n")
            answer = _ask(player, states, bool(own_turns) and not game.hidden)
        if answer == "quit":
            return {"actions": moves, **deal, "result": None}
        if isinstance(answer, int):
            if seen.mover[0] == seat:
                own_turns.append((len(moves), states))
            moves.append(answer)
            states = game.step(states, np.array([answer]))
        else:
            ply, states = own_turns.pop()
            del moves[ply:]
    returns = seen.returns()[0] + 0.0
    print(f"\n{game.render_for(states, seat)}\n\n{_ending(game, returns, seat)}")
    return {"actions": moves, **deal, "result": float(returns[seat])}
