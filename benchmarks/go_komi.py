"""Whether a network's value and score follow the komi and the handicap, on the first move and without search.

python benchmarks/go_komi.py runs/kgs
"""

import argparse

import framework as rl
from forward_models.go import notation, scoring
from forward_models.go.board import Board, handicap_points
from forward_models.go.rules import BLACK
from forward_models.go.state import GoState

STONES_AND_KOMI = [(0, -20), (0, 0.5), (0, 7.5), (0, 30), (2, 0.5), (4, 0.5), (9, 0.5)]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkpoint")
    player = rl.load_player(parser.parse_args().checkpoint)
    for stones, komi in STONES_AND_KOMI:
        board = Board(19, komi, [(point, BLACK) for point in handicap_points(19, stones)])
        board.scoring = scoring.CHINESE
        found = player.analyze(state=GoState(board, board.mover))
        chance, score = (1 + board.mover * found.value) / 2, notation.result_text(round(board.mover * found.score))
        print(f"{stones} stones, komi {komi:g}: Black wins {chance:.0%}, {score}")
