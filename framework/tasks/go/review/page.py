"""A review as one web page, which holds all its data."""

import json
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

from forward_models.go.board import handicap_points
from forward_models.go.games import DETAILS
from framework.tasks.go.review.opinions import Opinion
from framework.tasks.go.review.review import Review

_DATA = re.compile(r'type="application/json">(.*?)</script>')


def review_as_page(review: Review, **more: Any) -> str:
    game = review.game
    data = {key: review.record[key] for key in (*DETAILS, "size", "comments")} | more
    data |= {"stones": game.stones.tolist(), "setup": game.setup, "opinions": review.opinions, "judge": review.judge}
    data["worst"] = review.worst()
    data["stars"] = handicap_points(game.size, 9 if game.size > 13 else 5) or handicap_points(game.size, 4)
    # Without "<", nothing in the record can end the script element that holds it.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return files(__package__).joinpath("page.html").read_text("utf-8").replace("{{game}}", text)


def opinions_in(path: Path, made_from: str) -> list[Opinion] | None:
    """Those of an earlier page, if it was given this `made_from`."""
    try:
        found = _DATA.search(path.read_text("utf-8"))
        data = json.loads(found[1]) if found else {}
    except (OSError, ValueError):
        return None
    return data["opinions"] if data.get("made_from") == made_from else None
