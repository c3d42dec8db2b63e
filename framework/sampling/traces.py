"""Files that show what an agent did in its test episodes."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

import numpy as np
import optree

from framework.errors import UsageError


@contextmanager
def _writing(name: str, flag: str) -> Iterator[Path]:
    """A file that takes the place of `name` only once it is complete."""
    path = Path(name).expanduser()
    partial = path.with_name(f".{path.stem}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            raise IsADirectoryError("it is a folder")
        partial.touch()
    except OSError as error:
        raise UsageError(f"{flag} {name}: {error}") from error
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class StepTable:
    """CSV rows, episode by episode. An action or observation that is not one number is JSON."""

    def __init__(self, file: Any) -> None:
        self._writer = csv.writer(file)
        self._writer.writerow(["episode", "step", "reward", "action", "observation"])
        self._episodes: dict[int, list[list[Any]]] = defaultdict(list)

    @classmethod
    @contextmanager
    def at(cls, name: str) -> Iterator[Self]:
        with _writing(name, "--csv") as path, path.open("w", newline="", encoding="utf-8") as file:
            yield cls(file)

    def add(self, made: Mapping[str, Any]) -> None:
        for row, episode in enumerate(made["episode"].tolist()):
            steps = self._episodes[episode]
            pair = optree.tree_map(itemgetter(row), [made["a"], made["s"]])
            cells = [json.dumps(part, default=lambda array: array.tolist()) for part in pair]
            steps.append([episode, len(steps), float(made["r"][row]), *cells])

    def flush(self) -> None:
        for steps in self._episodes.values():
            self._writer.writerows(steps)
        self._episodes.clear()


class Video:
    def __init__(self, name: str) -> None:
        if not (find_spec("imageio") and find_spec("imageio_ffmpeg")):
            raise UsageError("--video needs the extra `video`: pip install '.[video]' in Moyo's folder")
        if Path(name).suffix.lower() not in (".gif", ".mp4"):
            raise UsageError(f"--video {name}: the name must end in .gif or .mp4")
        self._name = name

    @contextmanager
    def recording(self, fps: float) -> Iterator[None]:
        import imageio.v2 as imageio

        with _writing(self._name, "--video") as path:
            gif = path.suffix.lower() == ".gif"
            pace: dict[str, Any] = {"duration": 1000 / fps, "loop": 0} if gif else {"fps": fps, "macro_block_size": 2}
            with imageio.get_writer(path, mode="I", **pace) as self._writer:
                yield

    def add(self, frame: Any) -> None:
        if np.ndim(frame) not in (2, 3):
            raise UsageError('--video needs an environment that renders images: make it with render_mode="rgb_array"')
        frame = np.asarray(frame)
        self._writer.append_data((frame * 255 if frame.dtype.kind == "f" else frame).astype(np.uint8))
