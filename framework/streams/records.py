"""Batches of recorded data. Batch k depends on the seed and k alone."""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import optree

from forward_models import BatchedForwardModel, ForwardModel, ForwardModelError, IndexedDataset
from forward_models.data.pool import PlainPool
from forward_models.data.records import FMRecords
from framework.config import settle
from framework.config.experience import RecordOptions
from framework.config.games import TeacherOptions
from framework.config.options import origin_of, view
from framework.config.run import DeviceOptions, EpochOptions
from framework.errors import UsageError
from framework.io.tensors import as_tensors, pinned, upload
from framework.learning.portions import Portion
from framework.streams import sizes
from framework.streams.prefetch import Prefetcher
from framework.streams.stream import Batch, Stream

if TYPE_CHECKING:
    from framework.streams.teacher import Lessons

OPEN_MODELS, OPEN_BLOCKS = 8, 4096
MEASURED_BATCH = 4096  # rows, above which one is read early to see whether a batch fits
COMPACT_ON = ("cuda", "mps")  # the devices to which a batch has a bus to cross
SPAN_BYTES = 300  # in the plan of a test pass, for each batch
TEST_SEED = 0  # not --seed: runs with different seeds are then compared on the same samples


@dataclass
class _Reading(RecordOptions, DeviceOptions): ...


class _Records(Stream):
    _samples: Iterator[dict[str, Any]] | None = None
    _lessons: "Lessons | None" = None

    def open(self, make: Callable[[], Any]) -> None:
        self.opt = view(self.state.opt, _Reading)
        first, width = make(), self.opt.num_forward_models
        self.model: BatchedForwardModel
        if isinstance(first, IndexedDataset):
            self.model = FMRecords(first, width or OPEN_BLOCKS)
        elif isinstance(first, BatchedForwardModel):
            self.model = first
        elif hasattr(first, "action_space"):
            raise UsageError(
                "the forward model is an environment, but this run is set up for recorded data: "
                "choose an RL algorithm with --optim"
            )
        elif isinstance(first, ForwardModel):
            more = sizes.watched(make, count := width or OPEN_MODELS)
            self.model = PlainPool([self.claim(first), *(self.claim(more()) for _ in range(count - 1))])
        else:
            raise UsageError(
                f"forward_model_generator returned a {type(first).__name__}; a forward model has reset, "
                "get_curr_state_rep and forward, or plan and read, or is a Dataset or a DataLoader"
            )
        sources = [first, getattr(first, "dataset", None), self.callbacks.contexts[self.partition]]
        self._dataset = next((source for source in sources if isinstance(source, IndexedDataset)), None)
        if hasattr(self.model, "close"):
            self.cleanup.callback(self.model.close)
        if isinstance(self.model, Sized) and not len(self.model):
            raise ForwardModelError(f"{type(first).__name__} has no samples")

    def state_dict(self) -> dict[str, Any]:
        """The position is the state's `samples`, which only means the same in the same data."""
        rows = len(self.model) if isinstance(self.model, Sized) else None
        return {"rows": rows, "digest": getattr(self.model if self._dataset is None else self._dataset, "digest", None)}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        if saved != self.state_dict():
            name = f"the {self.partition} data" if self._dataset is None else f"the data set {self._dataset}"
            raise UsageError(
                f"{name} has changed since the run began; to go on with it, start a new run with --init_from"
            )

    @abstractmethod
    def _plans(self) -> Iterator[Any]: ...

    def _start(self) -> Iterator[dict[str, Any]]:
        """Late, when a resumed run knows its position."""
        if self._samples is None:
            device, read = self.agent.device, self.model.read
            if compact := device.type in COMPACT_ON and _reads_compact(self.model):
                read = self.model.read_compact  # type: ignore[attr-defined]
            stage = partial(pinned, device=device) if device.type == "cuda" else as_tensors
            staged_early = self._lessons is None  # a teacher runs in this thread, which has torch's others
            work = (lambda plan: stage({**read(plan)})) if staged_early else (lambda plan: {**read(plan)})
            if self.opt.nthread:
                samples: Any = Prefetcher(self._plans(), work, self.opt.nthread, self.callbacks.init_thread)
                self.cleanup.callback(samples.close)
            else:
                self.callbacks.init_thread()
                samples = map(work, self._plans())
            if self._lessons is not None:
                teach = partial(self._lessons.teach, first_row=self.group.part(self.opt.batchsize).start)
                samples = map(stage, map(teach, samples))
            if isinstance(self.model, PlainPool):
                self.cleanup.callback(self.model.cancel)
            samples = samples if device.type == "cpu" else map(partial(upload, device=device), samples)
            self._samples = map(_widen, samples) if compact else samples
        return self._samples


def _reads_compact(model: Any) -> bool:
    """Not if a subclass has changed `read` alone, which would then be passed over."""
    owner = next((kind for kind in type(model).__mro__ if "read" in vars(kind)), object)
    return "read_compact" in vars(owner) and "read" not in getattr(model, "__dict__", ())


def _widen(sample: dict[str, Any]) -> dict[str, Any]:
    if (palette := sample.pop("s_palette", None)) is not None:
        sample["s"] = palette[sample["s"].int()]
    if (constants := sample.pop("s_constants", None)) is not None:
        sample["s"][:, -constants.shape[1] :] = constants[:, :, None, None]
    return sample


class TrainRecords(_Records):
    def open(self, make: Callable[[], Any]) -> None:
        super().open(make)
        self._open_lessons(view(self.state.opt, TeacherOptions))
        one_pass = len(self.model) if isinstance(self.model, Sized) else EpochOptions.epoch_size
        settle.fill(self.state.opt, epoch_size=min(one_pass, getattr(self.model, "longest_epoch", one_pass)))
        if (rows := len(self.group.part(self.opt.batchsize))) > MEASURED_BATCH:
            sizes.require(rows * self._row_bytes(), "batchsize", self.opt.batchsize)

    def _open_lessons(self, opt: TeacherOptions) -> None:
        job = origin_of(self.state.opt).job
        if (name := job.teacher_of(self.state.opt)) is None:
            for flag in ("teacher_policy", "teacher_value", "teacher_every", "teacher_outputs", "teacher_code"):
                if getattr(opt, flag) and getattr(opt, flag) != getattr(TeacherOptions, flag):
                    raise UsageError(f"--{flag} needs a --teacher with a share in the targets")
            return
        from framework.streams.teacher import open_lessons  # it brings in numba

        teacher = job.open_teacher(name, self.agent)
        self._lessons = open_lessons(teacher, opt, self.agent, self.model)
        self.cleanup.callback(self._lessons.close)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | ({"teacher": self._lessons.teacher.digest} if self._lessons else {})

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        if saved.get("teacher") != self.state_dict().get("teacher"):
            raise UsageError("--teacher is not the network that the run began with: start a new run with --init_from")
        super().load_state_dict(saved)

    def _row_bytes(self) -> int:
        if isinstance(self.model, PlainPool):  # reading a row would move it on
            return sizes.STEP_BYTES
        self.callbacks.init_thread()
        row = as_tensors({**self.model.read(self.model.plan(self.run.seed, 0, 1))})
        held = sum(getattr(leaf, "nbytes", 8) for leaf in optree.tree_leaves(row))
        return held + sizes.update_bytes(self.agent, getattr(row.get("s"), "shape", None))

    def _plans(self) -> Iterator[Any]:
        seed, self._size = self.run.seed, self.opt.batchsize
        ours = self.group.part(self._size)
        self.portion = Portion.of_rows(len(ours), self._size)
        starts = itertools.count(self.state.samples + ours.start, self._size)
        return (self.model.plan(seed, start, len(ours)) for start in starts)

    def batches(self) -> Iterator[Batch]:
        while self.epoch_goes_on():
            yield next(self._samples or self._start()), self._size


class TestRecords(_Records):
    """The same samples at every pass, none of them twice."""

    partition = "test"

    def open(self, make: Callable[[], Any]) -> None:
        super().open(make)
        settle.fill(self.state.opt, epoch_size_test=RecordOptions.epoch_size_test)
        total, size = self.opt.epoch_size_test, self.opt.batchsize
        if isinstance(self.model, Sized):
            self.note = f"{total:,} of {len(self.model):,} samples" if total < len(self.model) else ""
            total = min(total, len(self.model))
        sizes.require(total / size * SPAN_BYTES, "epoch_size_test", total)
        parts = {start: self.group.part(min(size, total - start)) for start in range(0, total, size)}
        self._spans = [(start + ours.start, len(ours)) for start, ours in parts.items() if ours]
        self.length = len(self._spans)

    def _plans(self) -> Iterator[Any]:
        return (self.model.plan(TEST_SEED, start, count) for start, count in itertools.cycle(self._spans))

    def batches(self) -> Iterator[Batch]:
        for _, count in self._spans:
            self.portion = Portion(weight=count)
            yield next(self._start()), count
