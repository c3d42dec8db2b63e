"""Parts of a run's state that belong to no object of ours: the global generators, and options that callbacks set."""

import random
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from framework.callbacks.state import State
from framework.comm.ranks import say
from framework.config import settle
from framework.config.flags import Trait
from framework.config.options import names_with
from framework.errors import UsageError
from framework.io.run_folder import agrees


class RandomState:
    """The global generators, on which the user's models and callbacks may draw too."""

    def __init__(self, device: torch.device) -> None:
        module = torch.get_device_module(device)
        self._device, self._module = (
            device,
            module if device.type != "cpu" and hasattr(module, "get_rng_state") else None,
        )

    def state_dict(self) -> dict[str, Any]:
        version, words, spare = random.getstate()
        states = {"cpu": torch.get_rng_state(), "numpy": np.random.get_state(legacy=False)}
        if self._module:
            states[self._device.type] = self._module.get_rng_state(self._device)
        return {**states, "python": (version, np.array(words), spare)}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        version, words, spare = saved["python"]
        random.setstate((version, tuple(words.tolist()), spare))
        np.random.set_state(saved["numpy"])
        torch.set_rng_state(saved["cpu"])
        if self._module and self._device.type in saved:
            self._module.set_rng_state(saved[self._device.type], self._device)


class ChangedOptions:
    """What callbacks have set in `opt`. A budget that the user changes on resuming beats them."""

    def __init__(self, state: State) -> None:
        self._opt, self._first = state.opt, state.opt.scalars()
        self._budgets = set(names_with(state.opt, Trait.BUDGET))

    def state_dict(self) -> dict[str, Any]:
        pairs = {name: [self._first.get(name), value] for name, value in self._opt.scalars().items()}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1] or name in self._budgets}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        overruled = {name for name, (first, _) in saved.items() if self._first.get(name) != first}
        overruled |= self._budgets if overruled & self._budgets else set()
        settle.follow_callbacks(
            self._opt, {name: now for name, (first, now) in saved.items() if first != now and name not in overruled}
        )

    def refuse_stranger(self, theirs: Mapping[str, Any], path: Path) -> None:
        free = {*names_with(self._opt, Trait.FREE), *names_with(self._opt, Trait.RATE), "loss", "maximize"}
        for name in self._first.keys() & theirs.keys() - free:
            if not agrees(self._first[name], theirs[name]):
                raise UsageError(
                    f"{path} belongs to another run: its --{name} is {theirs[name]}, not {self._first[name]}"
                )

    def announce(self, theirs: Mapping[str, Any]) -> None:
        for name in names_with(self._opt, Trait.ANNOUNCED):
            if name in theirs and theirs[name] != self._first.get(name, theirs[name]):
                say(f"The run goes on with --{name} {self._first[name]}, where it had {theirs[name]}.")
