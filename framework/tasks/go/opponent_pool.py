"""The callback table of self-play: the simulators, and the pool of opponents."""

from typing import Any

import numpy as np
import torch

from bundles import Bundle
from bundles.modules import copy_module, freeze
from bundles.outputs import TARGET
from forward_models.go import GoSimulator
from framework.agent import Agent
from framework.callbacks.state import State
from framework.io.tensors import to_device

START = TARGET + "policy"  # in the bundle, so that every checkpoint can play its starting network


class OpponentPool:
    def __init__(self, agent: Agent) -> None:
        self._agent, self._key = agent, agent.bundle.key_of("policy")
        self._pool: list[Bundle] = []  # the oldest first

    def forward_model_generator(self, context: None, partition: str) -> GoSimulator:
        opt = self._agent.opt
        count = -(-opt.num_forward_models // self._agent.learner.group.size)
        if partition == "test":
            return GoSimulator(self._start, partition, opt, min(count, opt.episodes))
        return GoSimulator(self._any, partition, opt, count)

    def _logits(self, bundle: Bundle, name: str, s: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            output = bundle.output(name, to_device(s, self._agent.device))
        return self._agent.actor.next_logits(output).numpy(force=True)

    def _start(self, s: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        return self._logits(self._agent.bundle, START, s)

    def _any(self, s: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        players = [(self._agent.bundle, START), *((bundle, "policy") for bundle in self._pool)]
        chosen, logits = numbers % len(players), np.empty((len(s), s[0, 0].size + 1), np.float32)
        for number in np.unique(chosen):
            logits[chosen == number] = self._logits(*players[number], s[chosen == number])
        return logits

    def _copy(self) -> Bundle:
        return freeze(Bundle({self._key: copy_module(self._agent.bundle.models[self._key])}))

    def onStart(self, state: State) -> None:
        if state.out is not None and not state.epoch:
            self._agent.sync_target()  # --init_from may have brought the start of an earlier run

    def onEndEpoch(self, state: State) -> None:
        self._pool.append(self._copy())
        del self._pool[: max(len(self._pool) + 1 - state.opt.pool_size, 0)]

    def state_dict(self) -> list[Any]:
        return [bundle.state_dict() for bundle in self._pool]

    def load_state_dict(self, saved: list[Any]) -> None:
        self._pool = [self._copy() for _ in saved]
        for bundle, weights in zip(self._pool, saved, strict=True):
            bundle.load_state_dict(weights)
