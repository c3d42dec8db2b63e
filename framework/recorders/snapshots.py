"""last.safetensors, from which a run resumes."""

import random
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch

from framework import checkpoints
from framework.agent import EXPORTED
from framework.distributed.ranks import say
from framework.errors import UsageError
from framework.metrics import Meter
from framework.options import BEST
from framework.recorders.folder import LAST, METRICS
from framework.state import State

LARGE_MEMORY = 16 * 2**20  # bytes of replay memory from which saves are rationed
SAVING_SHARE = 0.05  # of the run's time, at most, when they are
PER_RANK = ("options", "state", "rule", "stream", "tables", "random")  # the parts in which ranks may differ


class RandomState:
    """The global generators, on which the user's models and callbacks may draw too."""

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def state_dict(self) -> dict[str, Any]:
        version, words, spare = random.getstate()
        states = {"cpu": torch.get_rng_state(), "numpy": np.random.get_state(legacy=False)}
        if self._device.type == "cuda":
            states["cuda"] = torch.cuda.get_rng_state(self._device)
        return {**states, "python": (version, np.array(words), spare)}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        version, words, spare = saved["python"]
        random.setstate((version, tuple(words.tolist()), spare))
        np.random.set_state(saved["numpy"])
        torch.set_rng_state(saved["cpu"])
        if self._device.type == "cuda" and "cuda" in saved:
            torch.cuda.set_rng_state(saved["cuda"], self._device)


class ChangedOptions:
    """What callbacks have set in `opt`. A budget that the user changes on resuming beats them."""

    def __init__(self, state: State) -> None:
        self._opt, self._first = state.opt, state.opt.scalars()

    def state_dict(self) -> dict[str, Any]:
        pairs = {name: [self._first.get(name), value] for name, value in self._opt.scalars().items()}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        vars(self._opt).update({name: now for name, (first, now) in saved.items() if self._first.get(name) == first})


class Snapshots:
    """`parts` are the things of a run that have `state_dict` and `load_state_dict`."""

    def __init__(self, state: State, parts: Mapping[str, Any]) -> None:
        self._state = state
        # Options first, since the others may depend on them; generators last, since the others may draw on them.
        self._parts = {"options": ChangedOptions(state), **parts, "random": RandomState(state.agent.device)}
        self._held: dict[str, Any] = {}
        self._saved_at, self._took = time.monotonic(), 0.0
        self._skipped = False
        checkpoints.pack(parts["tables"].state_dict(), "tables", {})  # refused now, not after an epoch

    def resume(self, folder: Path) -> bool:
        """Whether there was anything to resume from."""
        state = self._state
        if not (folder / LAST).exists():
            if (folder / METRICS).exists() and len((folder / METRICS).read_bytes().splitlines()) > 1:
                raise UsageError(f"the run in {folder} has lost its {LAST}: start a new one with --init_from {folder}")
            return False
        saved = checkpoints.load(folder / LAST, *EXPORTED, "training")
        state.agent.restore(saved)
        first = saved["training"]
        self._load([first, *(first | share for share in first["other_ranks"])])
        if state.best is not None:
            state.saved_filename = str(folder / BEST)
        return True

    def _load(self, ranks: list[dict[str, Any]]) -> None:
        state, group = self._state, self._state.agent.group
        same, known = len(ranks) == group.size, group.rank < len(ranks)
        if not same:
            say(
                f"The run was saved by {len(ranks)} processes and goes on in {group.size}, so it will not be bit-exact."
            )
        for name, part in self._parts.items():
            if name == "stream" and not same:
                part.load_shares([rank[name] for rank in ranks])
            elif name != "random" or known:  # a new rank keeps its own seed
                part.load_state_dict(ranks[group.rank if known else 0][name])
        for name in () if same else state.meters:
            state.meters[name] = Meter.share_of([rank["state"]["meters"][name] for rank in ranks], group.size)

    @contextmanager
    def testing(self) -> Iterator[None]:
        """A test pass is resumed from its start, so a save within it has what it changes as it was before."""
        self._held = deepcopy(
            {name: self._parts[name].state_dict() for name in ("options", "state", "tables", "random")}
        )
        try:
            yield
        finally:
            self._held = {}

    def save(self) -> None:
        state, began = self._state, time.monotonic()
        assert state.out is not None
        state.agent.check_finite(weights=True)
        training = {name: part.state_dict() for name, part in self._parts.items()} | self._held
        shares = state.agent.group.collect({name: training[name] for name in PER_RANK})
        if not state.rank:
            training["other_ranks"] = shares[1:]
            checkpoints.save(state.out / LAST, {**state.agent.export(), "training": training})
        state.agent.group.wait_for_all()  # a rank that left now would have torchrun end the others
        self._saved_at = time.monotonic()
        self._took, self._skipped = self._saved_at - began, False

    def _affordable(self) -> bool:
        """Rank 0 decides, since it does the writing."""
        large = self._parts["stream"].saved_bytes * self._state.peers > LARGE_MEMORY
        return not self._state.rank and not (large and (time.monotonic() - self._saved_at) * SAVING_SHARE < self._took)

    @property
    def due(self) -> bool:
        seconds = self._state.opt.checkpoint_seconds
        return bool(seconds) and time.monotonic() - self._saved_at >= seconds and self._affordable()

    def catch_up(self) -> None:
        if self._skipped:
            self.save()

    def onEndEpoch(self, state: State) -> None:
        assert state.out is not None
        if state.opt.keep_every and state.epoch % state.opt.keep_every == 0 and not state.rank:
            state.agent.save(state.out / f"epoch-{state.epoch:04}.safetensors")
        self._skipped = not state.agent.group.total(self._affordable())
        if not self._skipped:
            self.save()
