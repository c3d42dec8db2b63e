"""The defaults of chess, and its kind of match."""

from framework.tasks.games.kind import Kind


class ChessKind(Kind):
    title = "chess"
    record_defaults = {"userank": True, "data_augmentation": True}
    self_play_defaults = {
        "model_name": "resnet-4x64",
        "replay_capacity": 50_000,  # a position has 1,858 numbers for its policy
        "num_forward_models": 128,
        "opening_moves": 2,
        "td_lambda": 0.96,  # its games are long
        "episodes": 50,
    }
    contest = "framework.tasks.chess.match:ChessContest"


KIND = ChessKind()
