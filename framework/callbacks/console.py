"""Log lines and the progress bar."""

import time

from tqdm import tqdm

from framework.callbacks.state import State
from framework.comm.ranks import say
from framework.learning.metrics import format_metrics

METRICS_EVERY = 2.0  # seconds; reading a metric waits for the device


def intermediate_line(state: State) -> str:
    return f"epoch {state.epoch} batch {state.t} | train {format_metrics(state.errs)}"


def _of_best(state: State) -> str:
    if not state.model_saved:
        return ""
    return "best" if state.fresh_score is None else f"best; {state.fresh_score:.4g} on fresh episodes"


def epoch_line(state: State) -> str:
    parts = []
    if state.epoch:
        epoch = f"{state.epoch}/{state.maxepoch}" if state.maxepoch else state.epoch
        parts.append(f"epoch {epoch}  {state.samples:,} samples  {state.seconds:.0f} s")
    if errs := state.errs:
        parts.append(f"train {format_metrics(errs)}")
    if state.tested and state.test_errs:
        remarks = "".join(f"  ({text})" for text in (state.test_note, _of_best(state)) if text)
        parts.append(f"test {format_metrics(state.test_errs)}{remarks}")
    if (times := state.times).samples:
        spent = f"data {times.data:.1f} s  update {times.update:.1f} s  test {times.test:.1f} s"
        parts.append(f"{spent}  {times.samples_per_second:,.0f} samples/s")
    return " | ".join(parts)


class Console:
    """A bar for each pass, on standard error."""

    def __init__(self, test_batches: int | None) -> None:
        self._test_batches = test_batches
        self._bar: tqdm | None = None
        self._pass: tuple[int, str] | None = None
        self._metrics_shown = 0.0

    @staticmethod
    def write(log: str, state: State) -> None:
        with tqdm.external_write_mode():
            say(log)

    def onUpdate(self, state: State) -> None:
        total = state.epoch_size
        bar = self._bar_for(state, total, " samples")
        if time.monotonic() - self._metrics_shown > METRICS_EVERY:
            bar.set_postfix_str(format_metrics(dict(list(state.errs.items())[:2])), refresh=False)
            self._metrics_shown = time.monotonic()
        bar.update(min(state.epoch_samples, total or state.epoch_samples) - bar.n)

    def onForward(self, state: State) -> None:
        self._bar_for(state, self._test_batches, " batches").update()

    def _bar_for(self, state: State, total: int | None, unit: str) -> tqdm:
        if self._bar is None or self._pass != (state.epoch, state.signature):
            self.close()
            self._pass = (state.epoch, state.signature)
            name = f"epoch {state.epoch}" if state.signature == "train" else "test"
            self._bar = tqdm(desc=name, total=total, unit=unit, leave=False, dynamic_ncols=True)
        return self._bar

    def tune_lr(self, state: State) -> None:
        self.close()  # the last moment before `print`, whose line must not land on the bar

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
