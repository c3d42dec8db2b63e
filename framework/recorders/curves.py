"""metrics.jsonl and TensorBoard events, an entry an epoch."""

import json
import math

from torch.utils.tensorboard import SummaryWriter

from framework.recorders.folder import METRICS, replace_text
from framework.state import State


def finite(metrics: dict[str, float]) -> dict[str, float | None]:
    """JSON has no NaN."""
    return {name: value if math.isfinite(value) else None for name, value in metrics.items()}


class Curves:
    def __init__(self, state: State) -> None:
        assert state.out is not None
        self._path = state.out / METRICS
        if self._path.exists():
            # A run that was killed may have logged an epoch that its checkpoint lacks.
            lines = self._path.read_text(encoding="utf-8").splitlines(keepends=True)
            replace_text(self._path, "".join(lines[: state.epoch - state.in_epoch]))
        self._events = SummaryWriter(str(state.out), purge_step=state.samples + 1 if state.opt.resume else None)

    def onEndEpoch(self, state: State) -> None:
        groups = {"lr": state.agent.get_lr(), "train": state.errs, "test": state.test_errs if state.tested else {}}
        line = {"epoch": state.epoch, "step": state.step, "samples": state.samples, "seconds": round(state.seconds, 3)}
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({**line, **{name: finite(group) for name, group in groups.items()}}) + "\n")
        for prefix, group in groups.items():
            for name, value in group.items():
                self._events.add_scalar(f"{prefix}/{name}", value, state.samples)
        self._events.flush()

    def close(self) -> None:
        self._events.close()
