"""last.safetensors, from which a run resumes."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

from framework.agent import EXPORTED
from framework.callbacks.process_state import ChangedOptions, RandomState
from framework.callbacks.state import State
from framework.comm.ranks import say
from framework.config import stored_pool
from framework.config.options import view
from framework.config.run import EpochOptions
from framework.config.stored import ORIGIN
from framework.errors import UsageError
from framework.io import checkpoints
from framework.io.run_folder import LAST, METRICS
from framework.learning.metrics import Meter

LARGE_MEMORY = 16 * 2**20  # bytes of replay buffer from which saves are rationed
SAVING_SHARE = 0.05  # of the run's time, at most, when they are


def _for_rank(saved: dict[str, Any], rank: int, size: int) -> dict[str, Any]:
    """Without the bulk that only other ranks need."""
    ranks = saved["ranks"]
    theirs = ranks[rank if rank < len(ranks) else 0]
    brief = [{"state": each["state"], "stream": None if len(ranks) == size else each["stream"]} for each in ranks]
    return saved | {"ranks": [each if each is theirs else short for each, short in zip(ranks, brief, strict=True)]}


class Part(NamedTuple):
    """A stateful part of a run. Registering it is all that it takes to be saved and resumed."""

    owner: Any  # it has state_dict and load_state_dict
    per_rank: bool = True  # else it is the same on all ranks, and saved once
    bulky: bool = False  # callbacks cannot reach it, so it is not copied to undo what they do


class LastCheckpointer:
    def __init__(self, state: State, parts: Mapping[str, Part]) -> None:
        self._state, self._group, self._opt = state, state.agent.learner.group, view(state.opt, EpochOptions)
        # Options first, since the others may depend on them; generators last, since the others may draw on them.
        self._parts = {"options": Part(ChangedOptions(state)), **parts, "random": Part(RandomState(state.agent.device))}
        self._held: dict[str, Any] = {}
        self._saved_at, self._took = time.monotonic(), 0.0
        self._skipped = self._resumed = False
        for name in ("tables", "optimizers"):  # refused now, not after an epoch
            checkpoints.pack(parts[name].owner.state_dict(), name, {})

    def resume(self, folder: Path) -> dict[str, Any] | None:
        """The options of the save, if there is one. Rank 0 reads for all, which need not see its files."""
        group = self._group
        saved = group.receive(0) if group.rank else self._read(folder)
        for rank in () if group.rank else range(1, group.size):
            group.send(saved and _for_rank(saved, rank, group.size), rank)
        if saved:
            self._state.agent.restore(saved)
            self._load(saved["ranks"])
        self._resumed = bool(saved)
        return saved and saved["options"]

    def _read(self, folder: Path) -> dict[str, Any] | None:
        if not (folder / LAST).exists():
            if (folder / METRICS).exists() and len((folder / METRICS).read_bytes().splitlines()) > 1:
                raise UsageError(f"the run in {folder} has lost its {LAST}: start a new one with --init_from {folder}")
            return None
        saved = checkpoints.load(folder / LAST, *EXPORTED, "training")
        first = saved.pop("training")
        others = first.pop("other_ranks")
        saved["options"] |= {name: value for name, (value, _) in first["options"].items()}  # before callbacks set any
        self._parts["options"].owner.refuse_stranger(saved["options"], folder / LAST)
        self._parts["options"].owner.announce(saved["options"])
        ranks = [first, *(first | share for share in others)]
        if saved["options"][ORIGIN].get(stored_pool.HAD_POOL):
            say("This run of --self_play goes on as --game go. It now plays itself, and its rating starts from 0.")
            ranks = list(map(stored_pool.upgraded_training, ranks))
        return saved | {"ranks": ranks}

    def _load(self, ranks: list[dict[str, Any]]) -> None:
        state, group = self._state, self._group
        same, known = len(ranks) == group.size, group.rank < len(ranks)
        ours = ranks[group.rank if known else 0]
        if not same:
            say(
                f"The run was saved by {len(ranks)} processes and goes on in {group.size}, so it will not be bit-exact."
            )
        for name, (part, per_rank, bulky) in self._parts.items():
            if name not in ours:  # such as metrics that the script has gained since
                continue
            if per_rank and bulky and not same:
                part.load_shares([rank[name] for rank in ranks])
            elif name != "random" or known:  # a new rank keeps its own seed
                part.load_state_dict(ours[name])
        for name in () if same else state.meters:
            state.meters[name] = Meter.share_of([rank["state"]["meters"][name] for rank in ranks], group.size)

    @contextmanager
    def starting(self) -> Iterator[None]:
        """`onStart` has had its effect on a resumed run already, so what it changes of the saved state is undone."""
        parts = {name: part.owner for name, part in self._parts.items() if not part.bulky}
        parts["bundle"] = self._state.agent.bundle
        before = deepcopy({name: part.state_dict() for name, part in parts.items()}) if self._resumed else {}
        yield
        stopped = self._state.stopped
        for name, saved in before.items():
            parts[name].load_state_dict(saved)
        self._state.stopped = stopped

    @contextmanager
    def testing(self) -> Iterator[None]:
        """A test pass is resumed from its start, so a save within it has what it changes as it was before."""
        exposed = {name: part.owner for name, part in self._parts.items() if part.per_rank and not part.bulky}
        self._held = deepcopy({name: part.state_dict() for name, part in exposed.items()})
        try:
            yield
        finally:
            self._held = {}

    def save(self) -> None:
        state, began = self._state, time.monotonic()
        assert state.out is not None
        state.agent.learner.check_finite(weights=True)
        training = {name: part.owner.state_dict() for name, part in self._parts.items()} | self._held
        shares = self._group.collect({name: training[name] for name, part in self._parts.items() if part.per_rank})
        if not state.rank:
            training["other_ranks"] = shares[1:]
            checkpoints.save(state.out / LAST, {**state.agent.export(), "training": training})
        self._group.wait_for_all()  # a rank that left now would have torchrun end the others
        self._saved_at = time.monotonic()
        self._took, self._skipped = self._saved_at - began, False

    def _affordable(self) -> bool:
        """Rank 0 decides, since it does the writing."""
        large = self._parts["stream"].owner.saved_bytes * self._state.peers > LARGE_MEMORY
        return not self._state.rank and not (large and (time.monotonic() - self._saved_at) * SAVING_SHARE < self._took)

    def due(self) -> bool:
        seconds = self._opt.checkpoint_seconds
        return 0 < seconds <= time.monotonic() - self._saved_at and self._affordable()

    def catch_up(self) -> None:
        if self._skipped:
            self.save()

    def onEndEpoch(self, state: State) -> None:
        assert state.out is not None
        if self._opt.keep_every and state.epoch % self._opt.keep_every == 0 and not state.rank:
            state.agent.save(state.out / f"epoch-{state.epoch:04}.safetensors")
        self._skipped = not self._group.total(self._affordable())
        if not self._skipped:
            self.save()
