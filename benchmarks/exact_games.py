"""Sets a trained player against what is known to be best in its game.

python benchmarks/exact_games.py puzzle runs/puzzle --simulations 100   # examples.games.puzzle:EightPuzzle
python benchmarks/exact_games.py pig runs/pig --games 2000              # examples.games.pig:Pig
python benchmarks/exact_games.py poker runs/leduc                       # openspiel:kuhn_poker or leduc_poker
"""

import argparse
from collections import deque

import numpy as np

import framework as rl
from examples.games.pig import HOLD, ROLL, Pig
from examples.games.puzzle import SOLVED, EightPuzzle
from framework.acting.search.ratings import wilson


def puzzle(args: argparse.Namespace) -> None:
    game, random = EightPuzzle(), np.random.default_rng(args.seed)
    distance, queue = {SOLVED: 0}, deque([SOLVED])
    while queue:
        state = queue.popleft(), 0
        for tiles, _ in (game.next_state(state, action) for action in game.legal_actions(state)):
            if tiles not in distance:
                distance[tiles] = distance[state[0]] + 1
                queue.append(tiles)
    player = rl.load_player(args.checkpoint, args.simulations, game)
    states = [game.initial_state(random) for _ in range(args.games)]
    fewest = np.array([distance[tiles] for tiles, _ in states])
    while rows := [row for row, state in enumerate(states) if game.result(state) is None]:
        for row, found in zip(rows, player.analyze(states=[states[row] for row in rows]), strict=True):
            states[row] = game.next_state(states[row], found.action)
    solved, moves = np.array([tiles == SOLVED for tiles, _ in states]), np.array([moves for _, moves in states])
    print(f"It solves {solved.mean():.1%} of {args.games}, ", end="")
    print(f"in a mean of {moves[solved].mean():.1f} moves where {fewest[solved].mean():.1f} would do.")


def optimal_holds(goal: int) -> np.ndarray:
    """[ours, theirs, turn], by value iteration on the chance of winning."""
    ours, theirs, turn = np.indices((goal, goal, goal + 6))
    has_won = ours + turn >= goal
    wins, change = np.where(has_won, 1.0, 0.5), 1.0
    while change > 1e-9:
        before = wins.copy()
        hold = 1 - wins[theirs, np.minimum(ours + turn, goal - 1), 0]
        roll = np.zeros_like(wins)
        for points in reversed(range(goal)):
            roll[..., points] = (hold[..., 0] + wins[..., points + 2 : points + 7].sum(2)) / 6
            best = np.maximum(roll[..., points], hold[..., points]) if points else roll[..., 0]
            wins[..., points] = np.where(has_won[..., points], 1, best)
        change = np.abs(wins - before).max()
    return (hold > roll) & (turn > 0)


def pig(args: argparse.Namespace) -> None:
    game, random, holds = Pig(), np.random.default_rng(args.seed), optimal_holds(Pig.goal)
    player, states = rl.load_player(args.checkpoint, args.simulations, game), [game.initial_state()] * args.games
    while rows := [row for row, state in enumerate(states) if game.result(state) is None]:
        ours = [row for row in rows if game.to_move(states[row]) == row % 2]
        chosen = dict(zip(ours, player.analyze(states=[states[row] for row in ours]), strict=True))
        for row in rows:
            action = chosen[row].action if row in chosen else HOLD if holds[states[row][1:]] else ROLL
            states[row] = game.next_state(states[row], action, random)
    rate = float(np.mean([game.to_move(state) == row % 2 for row, state in enumerate(states)]))
    print("It wins {:.1%} of {} (95% interval {:.1%} to {:.1%}).".format(rate, args.games, *wilson(rate, args.games)))


def poker(args: argparse.Namespace) -> None:
    import pyspiel
    from open_spiel.python.policy import TabularPolicy, python_policy_to_pyspiel_policy

    player = rl.load_player(args.checkpoint)
    table = TabularPolicy(game := pyspiel.load_game(player.game.name.removeprefix("openspiel:")))
    policies = np.array([found.policy for found in player.analyze(states=table.states)], float)
    table.action_probability_array = policies / policies.sum(1, keepdims=True)
    print(f"Its exploitability is {pyspiel.exploitability(game, python_policy_to_pyspiel_policy(table)):.4f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = {command.__name__: command for command in (puzzle, pig, poker)}
    parser.add_argument("command", choices=commands)
    parser.add_argument("checkpoint")
    parser.add_argument("--games", type=int, default=500)
    parser.add_argument("--simulations", type=int, help="as in training by default")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    commands[given.command](given)
