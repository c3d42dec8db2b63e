"""Random games of chess, as python-chess plays and writes them."""

import random

import chess
import chess.pgn


def random_board(seed, plies=40, fen=chess.STARTING_FEN):
    draw, board = random.Random(seed), chess.Board(fen)
    while len(board.move_stack) < plies and not board.is_game_over():
        board.push(draw.choice(sorted(board.legal_moves, key=str)))
    return board


def as_pgn(board, **tags):
    game = chess.pgn.Game.from_board(board)
    game.headers.update(tags)
    return f"{game}\n\n"


def rated_game(seed):
    """Ann plays White in the even ones, which are blitz."""
    names = ("Ann", "Bo, B") if seed % 2 == 0 else ("Cy", "Ann")
    ratings = {"WhiteElo": str(1500 + 10 * seed), "BlackElo": "?" if seed % 5 == 0 else "2100"}
    board, clock = random_board(seed), "180+2" if seed % 2 == 0 else "40/7200:3600"
    result = {} if board.is_game_over() else {"Result": ["1-0", "0-1", "1/2-1/2", "*"][seed % 4]}
    return as_pgn(board, White=names[0], Black=names[1], TimeControl=clock, **ratings, **result)
