"""Seconds an epoch of examples/supervised/images.py: Moyo, a loop written by hand, Ignite and Lightning.

Each trains with AdamW and OneCycle, reports the loss and accuracy of both passes, and saves a checkpoint to resume from
after each epoch and the weights at each new best. Each has a thread, and they run one epoch at a time in turn, so
that a machine whose speed drifts treats them alike. The figure is the median of the ratios within a turn.
"""

import argparse
import contextlib
import io
import logging
import runpy
import statistics
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightning
import torch
from ignite import engine, handlers, metrics
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint
from torch import nn
from torch.optim.lr_scheduler import OneCycleLR

import framework as rl

EXAMPLE = runpy.run_path(str(Path(__file__).parent.parent / "examples/supervised/images.py"))
LOADERS, EPOCHS, LOSS = EXAMPLE["make_loaders"](64), 24, nn.CrossEntropyLoss()
Tick = Callable[..., None]  # called as each epoch starts


def one_cycle(optimizer: torch.optim.Optimizer) -> OneCycleLR:
    return OneCycleLR(optimizer, 3e-3, EPOCHS * len(LOADERS["train"]))


def by_hand(model: nn.Module, out: Path, tick: Tick) -> None:
    optimizer, best = torch.optim.AdamW(model.parameters()), float("inf")
    scheduler = one_cycle(optimizer)
    for _ in range(EPOCHS):
        tick()
        for partition, loader in LOADERS.items():
            total, right, training = 0.0, 0, partition == "train"
            model.train(training)
            with torch.set_grad_enabled(training):
                for s, a in loader:
                    loss = LOSS(output := model(s), a)
                    if training:
                        loss.backward()
                        optimizer.step()
                        scheduler.step()
                        optimizer.zero_grad()
                    total, right = total + loss.item() * len(a), right + (output.argmax(1) == a).sum().item()
            print(total / len(loader.dataset), right / len(loader.dataset))
        if total < best:
            best = total
            torch.save(model.state_dict(), out / "best.pt")
        torch.save([part.state_dict() for part in (model, optimizer, scheduler)], out / "last.pt")


def moyo(model: nn.Module, out: Path, tick: Tick) -> None:
    opt = rl.parse_options([], maxepoch=EPOCHS, out=out, device="cpu", progress=False)
    agent = rl.Agent(rl.Bundle(model, LOSS), opt, optimizer=torch.optim.AdamW, scheduler=one_cycle)
    rl.run_rl(agent, {"forward_model_generator": lambda _, partition: LOADERS[partition], "onStartEpoch": tick})


def ignite(model: nn.Module, out: Path, tick: Tick) -> None:
    optimizer, events = torch.optim.AdamW(model.parameters()), engine.Events
    scheduler = one_cycle(optimizer)
    trainer = engine.create_supervised_trainer(model, optimizer, LOSS, output_transform=lambda _, a, y, __: (y, a))
    tester = engine.create_supervised_evaluator(model)
    for each in (trainer, tester):
        metrics.Loss(LOSS).attach(each, "loss")
        metrics.Accuracy().attach(each, "accuracy")
    saved = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    best = handlers.Checkpoint({"model": model}, out / "best", score_function=lambda _: -tester.state.metrics["loss"])
    trainer.add_event_handler(events.EPOCH_STARTED, lambda: tick())
    trainer.add_event_handler(events.ITERATION_COMPLETED, lambda: scheduler.step())
    trainer.add_event_handler(events.EPOCH_COMPLETED, lambda: print(tester.run(LOADERS["test"]).metrics))
    trainer.add_event_handler(events.EPOCH_COMPLETED, best)
    trainer.add_event_handler(events.EPOCH_COMPLETED, handlers.Checkpoint(saved, out / "last"))
    trainer.run(LOADERS["train"], max_epochs=EPOCHS)


class Classifier(lightning.LightningModule):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def training_step(self, batch: Any, number: int) -> torch.Tensor:
        loss, name = LOSS(output := self.model(batch[0]), batch[1]), "train" if self.training else "test"
        scores = {name: loss, f"{name}_accuracy": (output.argmax(1) == batch[1]).float().mean()}
        self.log_dict(scores, on_step=False, on_epoch=True)
        return loss

    validation_step = training_step

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.AdamW(self.parameters())
        return [optimizer], [{"scheduler": one_cycle(optimizer), "interval": "step"}]


def with_lightning(model: nn.Module, out: Path, tick: Tick) -> None:
    callbacks = [ModelCheckpoint(out, monitor="test", save_last=True), LambdaCallback(on_train_epoch_start=tick)]
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "num_sanity_val_steps": 0}
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=EPOCHS, callbacks=callbacks, **quiet)
    trainer.fit(Classifier(model), LOADERS["train"], LOADERS["test"])


def in_turns(train: Callable[[nn.Module, Path, Tick], None]) -> Callable[[], float]:
    """A function that lets it run until its next epoch starts, and returns the seconds."""
    go, done = threading.Semaphore(0), threading.Semaphore(0)

    def tick(*_: object) -> None:
        done.release()
        go.acquire()

    def work() -> None:
        go.acquire()
        try:
            with tempfile.TemporaryDirectory() as out:
                train(EXAMPLE["make_model"](), Path(out), tick)
        finally:
            done.release()

    def turn() -> float:
        began = time.perf_counter()
        go.release()
        done.acquire()
        return time.perf_counter() - began

    threading.Thread(target=work).start()
    return turn


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    loops = {"by hand": by_hand, "Moyo": moyo, "Ignite": ignite, "Lightning": with_lightning}
    turns = [(name, in_turns(loop)) for name, loop in loops.items()]
    with contextlib.redirect_stdout(io.StringIO()):
        rounds = [{name: turn() for name, turn in turns[:: (-1) ** number]} for number in range(EPOCHS + 1)]
    rounds = rounds[2:-1]  # without the start, the first epoch and the end
    for name in loops:
        low, ratio, high = statistics.quantiles(each[name] / each["by hand"] for each in rounds)
        seconds = statistics.median(each[name] for each in rounds)
        print(f"{name:10} {seconds:.3f} s an epoch, {ratio:.3f} times (quartiles {low:.3f} and {high:.3f})")


if __name__ == "__main__":
    main()
