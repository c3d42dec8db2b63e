"""A review as comments and variations in SGF, for any editor."""

from importlib.metadata import version

from forward_models.go import notation
from forward_models.go.games import DETAILS
from forward_models.go.rules import BLACK, POINT
from framework.tasks.go.review.opinions import Opinion
from framework.tasks.go.review.review import Review, loss_text

APPLICATION = "Moyo review"


def _standing(opinion: Opinion) -> list[str]:
    score = [f"Expected score: {notation.result_text(opinion['score'])}."] if "score" in opinion else []
    return score + ([f"Black's chance of winning: {opinion['black_wins']:.0%}."] if "black_wins" in opinion else [])


def _loss(review: Review, ply: int) -> str:
    return loss_text(review.opinions[ply][review.by], review.by)


def _verdict(review: Review, ply: int) -> list[str]:
    opinion = review.opinions[ply]
    side, best = "Black" if opinion["mover"] == BLACK else "White", review.name_of(opinion["best"])
    futile = [f"This {opinion['futile']}."] if "futile" in opinion else []
    if "better" in opinion:
        return [*futile, f"{side} loses {_loss(review, ply)}. Better is {best}."]
    if opinion["best"] == review.game.moves[ply, POINT]:
        return ["The network would play this too."]
    return [*futile, f"The network would play {best}."]


def _lesson(review: Review, lesson: list[int]) -> str:
    figures = review.lesson_figures(lesson)
    again = f"; also at {', '.join(map(str, figures['also_at']))}" if figures["also_at"] else ""
    return f"{figures['move']} ({_loss(review, lesson[0])}{again})"


def review_as_sgf(review: Review) -> str:
    game, record, opinions, worst = review.game, review.record, review.opinions, review.worst()

    def comment(ply: int, ours: list[str]) -> dict[str, str]:
        text = "\n\n".join(filter(None, [record["comments"].get(ply), "\n".join(ours + _standing(opinions[ply]))]))
        return {"C": text} if text else {}

    listed = [
        f"{side.title()}'s worst moves: {', '.join(_lesson(review, lesson) for lesson in lessons)}."
        for side, lessons in worst.items()
        if lessons
    ]
    marked = {lesson[0] for lessons in worst.values() for lesson in lessons}
    details = {key: record[name] for name, key in {**DETAILS, "rules": "RU"}.items() if record[name] and key != "KM"}
    details = {"AP": f"{APPLICATION}:{version('moyo-rl')}", **details, **comment(0, [review.judge, *listed])}
    main, endings = [], []
    for ply, (point, colour, _) in enumerate(game.moves.tolist()):
        opinion, marks = opinions[ply], {"BM": "1"} if ply in marked else {}
        properties = notation.sgf_properties(marks | comment(ply + 1, _verdict(review, ply)))
        main.append("(" * ("better" in opinion) + notation.sgf_move(point, colour, game.size) + properties)
        if "better" in opinion:  # the game is the first branch, so the variations follow its end, the latest first
            first, *rest = (
                notation.sgf_move(move, colour * (-1) ** n, game.size) for n, move in enumerate(opinion["better"])
            )
            gain = notation.sgf_properties({"C": f"This is better by {_loss(review, ply)}."})
            endings.append(f")({first}{gain}{''.join(rest)})")
    return "\n".join([f"({notation.sgf_root(game, details)}", *main, *reversed(endings), ")\n"])
