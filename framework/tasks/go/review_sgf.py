"""A review as comments and variations in SGF, for any editor."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from forward_models.go import notation
from forward_models.go.board import Board
from forward_models.go.games import DETAILS
from forward_models.go.rules import BLACK
from framework.tasks.go.opinions import Opinion

APPLICATION = "Moyo review"


def _side(opinion: Opinion) -> str:
    return "Black" if opinion["mover"] == BLACK else "White"


def _loss(opinion: Opinion) -> str:
    if "points_lost" in opinion:
        return f"{opinion['points_lost']:g} points"
    return f"{opinion['chance_lost']:.0%} of the chance of winning"


def _standing(opinion: Opinion) -> list[str]:
    score = [f"Expected score: {notation.result_text(opinion['score'])}."] if "score" in opinion else []
    return score + ([f"Black's chance of winning: {opinion['black_wins']:.0%}."] if "black_wins" in opinion else [])


def _verdict(opinion: Opinion, size: int) -> list[str]:
    if "better" in opinion:
        return [f"{_side(opinion)} loses {_loss(opinion)}. Better is {notation.vertex(opinion['better'][0], size)}."]
    if opinion.get("points_lost") or opinion.get("place") == 1:
        return [
            "This is the network's first choice."
            if opinion.get("place") == 1
            else f"{_side(opinion)} loses {_loss(opinion)}."
        ]
    return [f"The network's first choice is {notation.vertex(move, size)}." for move, _ in opinion["choices"][:1]]


def review_as_sgf(game: Board, record: Mapping[str, Any], opinions: list[Opinion], worst: dict[str, list[int]]) -> str:
    def comment(ply: int, ours: list[str]) -> dict[str, str]:
        text = "\n\n".join(filter(None, [record["comments"].get(ply), "\n".join(ours + _standing(opinions[ply]))]))
        return {"C": text} if text else {}

    listed = [
        f"{side.title()}'s worst moves: {', '.join(f'{ply + 1} ({_loss(opinions[ply])})' for ply in plies)}."
        for side, plies in worst.items()
        if plies
    ]
    details = {key: record[name] for name, key in {**DETAILS, "rules": "RU"}.items() if record[name] and key != "KM"}
    root = notation.sgf_root(game, {"AP": f"{APPLICATION}:{version('moyo-rl')}", **details, **comment(0, listed)})
    main, endings = [], []
    for ply, (point, colour, _) in enumerate(game.moves.tolist()):
        opinion = opinions[ply]
        marks = {"BM": "1"} if any(ply in plies for plies in worst.values()) else {}
        node = notation.sgf_move(point, colour, game.size) + notation.sgf_properties(
            marks | comment(ply + 1, _verdict(opinion, game.size))
        )
        main.append("(" * ("better" in opinion) + node)
        if "better" in opinion:  # the game is the first branch, so the variations follow its end, the latest first
            first, *rest = (
                notation.sgf_move(move, colour * (-1) ** n, game.size) for n, move in enumerate(opinion["better"])
            )
            endings.append(
                f")({first}{notation.sgf_properties({'C': f'This is better by {_loss(opinion)}.'})}{''.join(rest)})"
            )
    return "\n".join([f"({root}", *main, *reversed(endings), ")\n"])
