"""A MkDocs hook for the search, which matches only the beginning of a word."""

import json
import re
from pathlib import Path
from typing import Any

FLAGS_BOOST = 5  # a long section ranks low, but this is where a flag is defined


def ends_of_names(text: str) -> list[str]:
    """For `max_grad_norm`, they are `grad_norm` and `norm`."""
    names = [name.split("_") for name in re.findall(r"[a-z]+(?:_[a-z]+)+", text)]
    return sorted({"_".join(parts[start:]) for parts in names for start in range(1, len(parts))})


def on_post_build(config: Any) -> None:
    """After the search plugin has written its index, and before the offline plugin copies that."""
    path = Path(config.site_dir, "search/search_index.json")
    index = json.loads(path.read_text(encoding="utf-8"))
    for section in index["docs"]:
        if section["location"].startswith("flags.html"):
            section["boost"] = FLAGS_BOOST
        if ends := ends_of_names(f"{section['title']} {section['text']}"):
            section["text"] += f" <p>Names that end in: {' '.join(ends)}</p>"
    path.write_text(json.dumps(index), encoding="utf-8")
