"""metrics.jsonl and TensorBoard events, an entry an epoch."""

import json
import time
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from framework.callbacks.state import State
from framework.errors import writing
from framework.io.run_folder import METRICS, RESUMABLE, read_metrics, replace_text, write_text


def keep_line(state: State) -> None:
    if not state.logged or state.logged[-1]["epoch"] < state.epoch:
        state.logged.append(state.epoch_record())


class MetricsLogger:
    def __init__(self, state: State) -> None:
        assert state.out is not None
        self._path, self._logged = state.out / METRICS, 0
        if self._path.exists():
            # A run that was killed may have logged an epoch that its checkpoint lacks.
            done = state.epoch - state.in_epoch
            kept = b"".join(line for line, found in read_metrics(state.out) if not found or found["epoch"] <= done)
            replace_text(self._path, kept.decode(errors="surrogateescape"))
        self._events = state.out / f"events.out.tfevents.{time.time_ns()}"
        # The second tells TensorBoard to drop what an earlier process logged beyond this point.
        restart = Event(step=state.samples + 1, session_log=SessionLog(status=SessionLog.START))
        self._add_events(Event(file_version="brain.Event:2"), restart)

    def onEndEpoch(self, state: State) -> None:
        if self._logged == state.epoch:
            return
        self._logged = state.epoch
        keep_line(state)
        write_text(self._path, json.dumps(state.logged[-1]) + "\n", "a")
        groups = {"lr": state.agent.get_lr(), "train": state.errs, "test": state.test_errs if state.tested else {}}
        groups["time"] = {**vars(state.times), "samples_per_second": state.times.samples_per_second}
        values = [
            Summary.Value(tag=f"{prefix}/{name}", simple_value=value)
            for prefix, group in groups.items()
            for name, value in group.items()
        ]
        self._add_events(Event(step=state.samples, summary=Summary(value=values)))

    def _add_events(self, *events: Any) -> None:
        # Not a SummaryWriter: its thread meets a full disk out of our sight.
        with writing(self._events, RESUMABLE), self._events.open("ab") as file:
            for event in events:
                event.wall_time = time.time()
                RecordWriter(file).write(event.SerializeToString())
