"""Batches of a torch Dataset or DataLoader, drawn exactly as a loop written by hand draws them.

A pass is resumed by starting it again with the generators that it began with, and reading up to the saved batch.
That holds for any sampler, and for random augmentation in workers, whose generators no loader can save.
"""

import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sized
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset
from torchdata.stateful_dataloader import StatefulDataLoader

from bundles.fast_paths import end_workers
from forward_models import BatchedForwardModel, ForwardModel, ForwardModelError, IndexedDataset
from forward_models.processes import STOP_SIGNALS
from forward_models.seeds import derive_seed
from framework.comm.ranks import say
from framework.config import settle
from framework.config.experience import RecordOptions
from framework.config.options import chosen, view
from framework.errors import UsageError
from framework.io import checkpoints
from framework.io.tensors import upload
from framework.learning.portions import Portion
from framework.streams import loader_shards as shards
from framework.streams.loader_batches import digest, name_parts, rows_of
from framework.streams.loader_parts import following_epochs, workers_miss_epochs
from framework.streams.loader_randomness import GLOBAL, Generators, seed_globals, set_aside
from framework.streams.records import TEST_SEED
from framework.streams.stream import Batch, Stream

GRACE_SECONDS = 30.0  # for which a worker outlives SIGTERM, so that the run can save


def is_torch_data(made: Any) -> bool:
    """Hugging Face's Dataset, or a list, is one without being a subclass."""
    if isinstance(made, IndexedDataset | BatchedForwardModel | ForwardModel | Mapping | str):
        return False
    indexed = isinstance(made, Sized) and hasattr(made, "__getitem__") and not hasattr(made, "shape")
    return indexed or isinstance(made, DataLoader | IterableDataset) or hasattr(made, "with_format")


def _start_worker(usual: Callable[[int], object] | None, number: int) -> None:
    """A scheduler signals all processes of a job, and torch raises in the loop when a worker dies."""

    def leave_later(*_: object) -> None:
        timer = threading.Timer(GRACE_SECONDS, os._exit, [0])
        timer.daemon = True
        timer.start()

    signal.set_wakeup_fd(-1)
    for each in STOP_SIGNALS:
        signal.signal(each, leave_later if each == signal.SIGTERM else signal.SIG_IGN)
    if usual:
        usual(number)


def _length(value: Any) -> int | None:
    with suppress(TypeError):
        return len(value)
    return None


class _Loader(Stream):
    def open(self, make: Callable[[], Any]) -> None:
        self.opt, self.agent.bundle.spreads_inputs = view(self.state.opt, RecordOptions), True
        if self.agent.actor.observation_space is not None:
            raise UsageError("a Dataset or DataLoader is for --optim supervised; recorded episodes come from --minari")
        if {weight.dtype for weight in self.agent.bundle.parameters()} == {torch.float64}:
            raise UsageError("batches arrive in float32, but the model's weights are float64: use model.float()")
        loader = data if isinstance(data := make(), DataLoader) else self._loader_of(data)
        loader = shards.undistributed(loader)
        if loader.persistent_workers and self.partition == "train" and workers_miss_epochs(loader):
            loader = shards.changed(loader, persistent_workers=False)
        if loader.num_workers:
            loader = shards.changed(loader, worker_init_fn=partial(_start_worker, loader.worker_init_fn))
            self.cleanup.callback(end_workers, loader)
        if _length(loader) == 0:
            raise ForwardModelError(f"the {self.partition} DataLoader has no batches")
        self.loader: Any = loader
        self._generators = Generators(loader)

    def _loader_of(self, dataset: Any) -> DataLoader[Any]:
        if _length(dataset) == 0:
            raise ForwardModelError(f"the {self.partition} data set has no samples")
        if hasattr(dataset, "with_format") and not getattr(dataset, "format", {}).get("type"):
            dataset = dataset.with_format("torch")  # or a list of numbers would be collated into a list of columns
        if isinstance(dataset, IterableDataset):
            return (StatefulDataLoader if hasattr(dataset, "state_dict") else DataLoader)(dataset, self.opt.batchsize)
        return DataLoader(dataset, self.opt.batchsize, shuffle=self.partition == "train")

    def _on_device(self, sample: dict[str, Any]) -> dict[str, Any]:
        sample = upload(sample, device := self.agent.device)
        if device.type != "cpu":  # such as a batch of graphs, which knows how to move itself
            sample = {key: value.to(device) if hasattr(value, "to") else value for key, value in sample.items()}
        return sample

    def present(self, sample: dict[str, Any]) -> None:
        super().present(sample)
        if self.agent.optim is None:
            name_parts(self.state.sample, self.agent.bundle.crits)

    def state_dict(self) -> dict[str, Any]:
        return {"size": [_length(self.loader.dataset), self.loader.batch_size]}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        if saved.get("size") != _Loader.state_dict(self)["size"]:
            raise UsageError(
                f"the {self.partition} data or its batch size has changed since the run began; to go on with it, "
                "start a new run with --init_from"
            )


class TrainLoader(_Loader):
    def open(self, make: Callable[[], Any]) -> None:
        super().open(make)
        opt, loader = self.state.opt, self.loader
        settle.fill(opt, epoch_size=None)  # one pass
        if chosen(opt, "batchsize") and loader.batch_size not in (None, opt.batchsize):
            warnings.warn(f"--batchsize is unused: the DataLoader has its own, {loader.batch_size}", stacklevel=1)
        for name in ("nthread", "num_forward_models"):
            if chosen(opt, name) and getattr(opt, name):
                warnings.warn(f"--{name} is unused: for workers, give a DataLoader num_workers", stacklevel=1)
        self.state.pass_samples = self._expected_samples()
        self._passes = self._taken = self._ended_in = 0
        self._pass: Iterator[shards.Shard] | None = None
        self._start: dict[str, Any] | None = None  # of the pass under way
        self._position: Any = None
        self._has_iterated = False
        self._before_test: list[Any] | None = None
        self.cleanup.callback(setattr, self, "_pass", None)  # which ends its workers
        self._saves_itself = self.group.size == 1 and all(hasattr(x, "state_dict") for x in (loader, loader.dataset))
        for cause in self._inexact():
            say(f"If this run is resumed, it will not repeat exactly: {cause}.")

    def _expected_samples(self) -> int | None:
        loader = self.loader
        rows = _length(loader.sampler if loader.batch_size else None) or _length(loader.dataset)
        if rows and loader.batch_size and loader.drop_last:
            return rows - rows % loader.batch_size
        return rows if loader.batch_sampler is not None else None

    def _inexact(self) -> Iterator[str]:
        loader, alone = self.loader, self.group.size == 1
        if loader.num_workers and alone and not loader.in_order:
            yield "the DataLoader has in_order=False"
        if loader.num_workers and alone and loader.persistent_workers:
            yield "persistent_workers carry their random state from one epoch to the next"
        elif loader.num_workers and self._saves_itself:
            yield "the data set's state_dict lacks the global random generators of its workers"

    def _begin_pass(self) -> Iterator[shards.Shard]:
        loader = self.loader
        for part in following_epochs(loader):
            part.set_epoch(self._passes)
        if self._passes and loader.persistent_workers and not self._has_iterated and self.group.size == 1:
            with set_aside(GLOBAL, self._generators):  # starting them draws a seed, which only the first pass did
                iter(loader)
        self._has_iterated = True
        if self._start is None:
            self._start = {"generators": self.group.broadcast(self._generators.state_dict()), "rows": 0}
            self._start["global"] = GLOBAL.state_dict()
        GLOBAL.load_state_dict(self._start["global"])
        self._generators.load_state_dict(self._start["generators"])
        return shards.training_pass(loader, self.group, derive_seed(self.run.seed, 5, self._passes))

    def _resume_pass(self, start: dict[str, Any]) -> Iterator[shards.Shard]:
        with set_aside(GLOBAL):
            if self._position is not None and self._saves_itself:
                with set_aside(self._generators):
                    self.loader.load_state_dict(self._position)
                    return self._begin_pass()
            batches = self._begin_pass()
            for number, (sample, _, _) in zip(range(self._taken), batches, strict=False):
                if not number and start.get("first") not in (None, digest(sample)):
                    say("The data comes in another order than before, so the run will not repeat exactly.")
            return batches

    def batches(self) -> Iterator[Batch]:
        state = self.state
        while self.epoch_goes_on() and self._ended_in != state.epoch:
            if self._pass is None:
                self._pass = self._begin_pass() if self._start is None else self._resume_pass(self._start)
            assert self._start is not None
            if (shard := next(self._pass, None)) is None:
                self._end_pass(self._start["rows"])
                continue
            sample, rows, share = shard
            copies = shards.copies_of(self.group, rows)
            self.portion = Portion(share, share * rows, 1 / copies, copies)
            if not self._taken:
                self._start["first"] = digest(sample)
            self._taken, self._start["rows"] = self._taken + 1, self._start["rows"] + rows
            yield self._on_device(sample), rows

    def _end_pass(self, rows: int) -> None:
        if not rows:
            again = " a second time: its __iter__ must start anew" if self._passes else ""
            raise ForwardModelError(f"the training data gave no batches{again}")
        self._passes, self._taken, self._pass, self._start, self._position = self._passes + 1, 0, None, None, None
        self.state.pass_samples = rows
        if not self.state.opt.epoch_size and self.state.epoch_samples:
            self._ended_in = self.state.epoch

    def end_pass(self) -> None:
        self._before_test = self._generators.state_dict()  # the test loader may share them

    def state_dict(self) -> dict[str, Any]:
        if self._saves_itself and self._pass is not None:
            with suppress(UsageError):  # then the pass is read again
                checkpoints.pack(position := self.loader.state_dict(), "", {})
                self._position = position
        place = {"passes": self._passes, "taken": self._taken, "ended_in": self._ended_in, "start": self._start}
        generators = self._before_test if self.state.signature == "test" else None
        more = {"generators": generators or self._generators.state_dict(), "pass_samples": self.state.pass_samples}
        return super().state_dict() | place | more | {"position": self._position}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        self._passes, self._taken, self._ended_in = saved["passes"], saved["taken"], saved["ended_in"]
        self._start, self._position, self.state.pass_samples = saved["start"], saved["position"], saved["pass_samples"]
        self._generators.load_state_dict(saved["generators"])

    def load_shares(self, shares: list[dict[str, Any]]) -> None:
        """Other ranks have another order, so the pass goes on with as many batches of that."""
        self.load_state_dict(shares[0] | {"start": shares[0]["start"] and shares[0]["start"] | {"first": None}})


class TestLoader(_Loader):
    """It draws on generators of its own, so every pass is the same and testing never changes training."""

    partition = "test"

    def open(self, make: Callable[[], Any]) -> None:
        super().open(make)
        settle.fill(self.state.opt, epoch_size_test=None)  # all of it
        if not self.opt.epoch_size_test and (batches := _length(self.loader)):
            self.length = len(self.group.part(batches))
        self._first = self._generators.state_dict()

    def batches(self) -> Iterator[Batch]:
        samples = shards.TestPass(self.loader, self.group, TEST_SEED, self.opt.epoch_size_test)
        with set_aside(GLOBAL, self._generators):
            seed_globals(TEST_SEED)
            self._generators.load_state_dict(self.group.broadcast(self._first))
            for sample in samples:
                self.portion = Portion(weight=rows_of(sample))
                yield self._on_device(sample), rows_of(sample)
        self.note = f"the first {samples.cut_at:,} samples" if samples.cut_at else ""


class NoTests(Stream):
    partition, length = "test", 0

    def open(self, make: Callable[[], Any]) -> None:
        pass

    def batches(self) -> Iterator[Batch]:
        return iter(())
