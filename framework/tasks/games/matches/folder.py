"""The folder of a match: its settings, and a line for each finished game, from which it can go on."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from forward_models.records.json_lines import FILE as GAMES
from framework.errors import UsageError, writing
from framework.io.files import new_folders

SETTINGS = "match.json"
Pair = tuple[str, str]
GameLine = dict[str, Any]


def _difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    """New players may join anywhere."""
    for name in new["settings"]:
        if (had := old["settings"].get(name)) != new["settings"][name]:
            return f"had no {name}" if had is None else f"had {name} {had}"
    if [label for label in new["players"] if label in old["players"]] != list(old["players"]):
        return f"was among {', '.join(old['players'])}"
    for label, identity in old["players"].items():
        for name in [name for name in identity if identity[name] != new["players"][label].get(name)]:
            return f"had {label} with other {name}" if name != "rank" else f"had {label} at another --rank"
    return None


class MatchFolder:
    def __init__(self, path: Path, match: dict[str, Any]) -> None:
        self.path, self.records, self._pairs = path, list[GameLine](), list[Pair]()
        if (path / SETTINGS).exists():
            self._read(match)
        elif any(path.glob("game-*[0-9].*")) or any(path.glob("games.*")):
            raise UsageError(f"{path} holds the games of another match: give another --out")
        self.wins = Counter(record["players"] for record in self.records if record["score"] > 0)
        self._pairs += [pair for pair in match["pairs"] if pair not in self._pairs]
        with writing(path, "no game was played"):
            (partial := path / f".{SETTINGS}").write_text(json.dumps(match | {"pairs": self._pairs}, indent=2) + "\n")
            partial.replace(path / SETTINGS)

    def _read(self, match: Mapping[str, Any]) -> None:
        try:
            old = json.loads((self.path / SETTINGS).read_bytes())
            difference, self._pairs = _difference(old, match), [(first, second) for first, second in old["pairs"]]
            data = (self.path / GAMES).read_bytes() if (self.path / GAMES).exists() else b""
            self.records = [json.loads(line) for line in data.split(b"\n")[:-1] if line.strip()]
            for record in self.records:
                record["players"], _ = tuple(record["players"]), (record["number"], record["score"])
        except (ValueError, LookupError, TypeError) as error:
            raise UsageError(f"the match in {self.path} is damaged ({error!r}): give another --out") from error
        if difference and self.records:
            raise UsageError(f"{self.path} holds the games of another match, which {difference}: give another --out")
        if difference:
            self._pairs = []
        if data and not data.endswith(b"\n"):  # a line that was cut off
            with writing(self.path, "no game was played"), (self.path / GAMES).open("r+b") as file:
                file.truncate(data.rfind(b"\n") + 1)

    def game_path(self, pair: Pair, number: int, suffix: str) -> Path:
        place = self._pairs.index(pair)
        return self.path / (f"game-{place + 1}-{number:04}{suffix}" if place else f"game-{number:04}{suffix}")

    def add(self, record: GameLine) -> None:
        self.records.append(record)
        self.wins[record["players"]] += record["score"] > 0
        with writing(self.path / GAMES, "the earlier games are whole"), (self.path / GAMES).open("a") as file:
            print(json.dumps(record), file=file)


@contextmanager
def open_folder(out: str | None, match: dict[str, Any]) -> Iterator[MatchFolder]:
    for path in [Path(out).expanduser()] if out else new_folders(Path("matches")):
        with writing(path, "no game was played"):
            try:
                path.mkdir(parents=True, exist_ok=bool(out))
                lock = FileLock(path / ".lock", timeout=0).acquire()
            except Timeout:
                raise UsageError(f"--out {path} is in use by another match") from None
            except FileExistsError:
                if out:
                    raise
                continue
        with lock:
            yield MatchFolder(path, match)
        return
