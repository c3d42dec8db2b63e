"""A MkDocs hook for the search, which matches only the beginning of a word."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FLAGS_BOOST = 5  # a long section ranks low, but this is where a flag is defined


def split_names(text: str) -> Iterator[str]:
    """Each name once for each of its underscores. A tag there begins a new word, and yet the name reads as before."""
    for name in sorted(set(re.findall(r"[a-z]+(?:_[a-z]+)+", text))):
        for underscore in re.finditer("_", name):
            yield f"<p>{name[: underscore.end()]}<span>{name[underscore.end() :]}</span></p>"


def on_post_build(config: Any) -> None:
    """After the search plugin has written its index, and before the offline plugin copies that."""
    path = Path(config.site_dir, "search/search_index.json")
    index = json.loads(path.read_text(encoding="utf-8"))
    for section in index["docs"]:
        if section["location"].startswith("flags.html"):
            section["boost"] = FLAGS_BOOST
        section["text"] += " ".join(["", *split_names(f"{section['title']} {section['text']}")])
    path.write_text(json.dumps(index), encoding="utf-8")
