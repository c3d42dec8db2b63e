"""last.safetensors, from which a run resumes, and the other ways in which a run starts from a checkpoint."""

from collections.abc import Mapping
from typing import Any

import torch

from framework import checkpoints
from framework.agent import EXPORTED
from framework.recorders.folder import existing_run
from framework.state import State


class Snapshots:
    def __init__(self, state: State) -> None:
        self._state = state

    def start(self, parts: Mapping[str, Any]) -> None:
        """`parts` are the things of a run that have `state_dict` and `load_state_dict`."""
        state, opt, self._parts = self._state, self._state.opt, parts
        if opt.resume:
            self._resume()
        elif opt.init_from:
            copied = state.agent.load(opt.init_from)
            fresh = [key for key in state.agent.bundle.trainable if key not in copied]
            print(f"copied from {opt.init_from}: {', '.join(copied)}; fresh: {', '.join(fresh) or 'none'}")
        checkpoints.pack(self._parts["tables"].state_dict(), "tables", {})  # refused now, not after an epoch

    def _resume(self) -> None:
        state, folder = self._state, existing_run(self._state.opt.out)
        saved = checkpoints.load(folder / checkpoints.LAST, *EXPORTED, "training", "random")
        state.agent.restore(saved)
        for name, part in self._parts.items():
            part.load_state_dict(saved["training"][name])
        if state.best is not None:
            state.saved_filename = str(folder / checkpoints.BEST)
        torch.set_rng_state(saved["random"]["cpu"])
        if state.agent.device.type == "cuda" and "cuda" in saved["random"]:
            torch.cuda.set_rng_state(saved["random"]["cuda"], state.agent.device)

    def save(self) -> None:
        state, agent = self._state, self._state.agent
        assert state.out is not None
        agent.check_finite(weights=True)
        random = {"cpu": torch.get_rng_state()}
        if agent.device.type == "cuda":
            random["cuda"] = torch.cuda.get_rng_state(agent.device)
        training = {name: part.state_dict() for name, part in self._parts.items()}
        checkpoints.save(state.out / checkpoints.LAST, {**agent.export(), "training": training, "random": random})

    def onEndEpoch(self, state: State) -> None:
        assert state.out is not None
        self.save()
        if state.opt.keep_every and state.epoch % state.opt.keep_every == 0:
            state.agent.save(state.out / f"epoch-{state.epoch:04}.safetensors")
