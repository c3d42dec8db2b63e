"""How often a Connect Four player keeps the best outcome, as the perfect solver bitbully judges it.

moyo train --game connect_four --max_seconds 1200 --out runs/four
python benchmarks/connect_four.py runs/four
"""

import argparse
import random

import bitbully
import numpy as np

import framework as rl


def positions(count: int, seed: int) -> list[tuple[list[int], np.ndarray]]:
    """From random play, with no immediate win, where the choice matters. By column: 1 is right, 0 wrong, NaN full."""
    draw, solver, found = random.Random(seed), bitbully.BitBully(), {}
    while len(found) < count:
        board, moves = bitbully.Board(), []
        for _ in range(draw.randint(4, 30)):
            if not board.is_game_over():
                moves.append(draw.choice(sorted(board.legal_moves())))
                board.play(moves[-1])
        if board.is_game_over() or board.can_win_next():
            continue
        scores = solver.score_all_moves(board)
        outcomes = np.sign([scores.get(column, np.nan) for column in range(7)])
        if np.nanmin(outcomes) < np.nanmax(outcomes):
            found[board.uid()] = moves, np.where(np.isnan(outcomes), np.nan, outcomes == np.nanmax(outcomes))
    return list(found.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("--positions", type=int, default=600)
    parser.add_argument("--simulations", type=int, nargs="+", default=[0, 200])
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    cases = positions(given.positions, given.seed)
    early, chance = np.mean([len(moves) < 13 for moves, _ in cases]), np.mean([np.nanmean(right) for _, right in cases])
    print(f"{len(cases)} positions, {early:.0%} of them before ply 13. A uniform choice is right in {chance:.1%}.")
    for simulations in given.simulations:
        player = rl.load_player(given.checkpoint, simulations)
        share = np.mean([right[player.analyze(moves).action] for moves, right in cases])
        print(f"With {simulations} simulations, the player is right in {share:.1%}.", flush=True)


if __name__ == "__main__":
    main()
