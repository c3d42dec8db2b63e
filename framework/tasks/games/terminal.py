"""A game between a player and a person who types moves."""

from typing import Any

import numpy as np

from framework.tasks.games.player import Player

COMMANDS = "Type a move, or hint, undo or quit."
LISTED = 40  # legal moves, at most


def _result(score: float) -> str:
    return "You win." if score > 0 else "You lose." if score < 0 else "It is a draw."


def _ask(player: Player, states: np.ndarray, moves: list[int], can_undo: bool) -> int | str:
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
            analysis = player.analyze(moves)
            print(f"Moyo would play {names[analysis.action]}, and values your position at {analysis.value:+.2f}.")
        elif word == "undo":
            print("You have no move to undo.")
        else:
            print(f"{typed!r} is not a legal move. The legal ones are: {shown}. {COMMANDS}")


def play_in_terminal(player: Player, seat: int) -> dict[str, Any]:
    """The person is player `seat`. The result is theirs, or None if they leave early."""
    game, moves, own_plies = player.game, list[int](), list[int]()
    print(f"You are the {('first', 'second')[seat]} player of {game.name}. {COMMANDS}")
    while (seen := game.look(states := game.replay([moves]))).ongoing[0]:
        if seen.mover[0] != seat:
            found = player.analyze(moves)
            moves.append(found.action)
            print(f"Moyo plays {found.name}, and values its position at {found.value:+.2f}.")
            continue
        print(f"\n{game.render(states)}\n")
        if (answer := _ask(player, states, moves, bool(own_plies))) == "quit":
            return {"actions": moves, "result": None}
        if isinstance(answer, int):
            own_plies.append(len(moves))
            moves.append(answer)
        else:
            del moves[own_plies.pop() :]
    score = float(seen.result[0]) * (1 - 2 * seat) + 0.0
    print(f"\n{game.render(states)}\n\n{_result(score)}")
    return {"actions": moves, "result": score}
