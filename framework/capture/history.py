"""What --compile has met in a run. A resumed run must compile the same calls to reach the same bits."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from framework.comm.ranks import say


class History:
    def __init__(self) -> None:
        self.eager: dict[str, str] = {}  # the reason, by function
        self.sightings: dict[str, dict[str, int]] = {}
        self.forms: dict[str, dict[str, list[str]]] = {}
        self._told: set[str] = set()

    def explain(self, name: str, reason: str) -> None:
        if name not in self._told:
            self._told.add(name)
            say(f"--compile: {name} runs eagerly, because {reason}.")

    def state_dict(self) -> dict[str, Any]:
        return {"eager": self.eager, "sightings": self.sightings, "forms": self.forms}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        self.eager, self.sightings, self.forms = deepcopy([saved[key] for key in ("eager", "sightings", "forms")])
