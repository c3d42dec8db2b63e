"""Mixes another network's outputs into the targets of recorded positions."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from forward_models.games.symmetries import reordered
from forward_models.records.samples import Question, RecordedSamples
from framework.acting.search.network import Network
from framework.agent import Agent
from framework.config.games import TeacherOptions
from framework.config.options import Options
from framework.errors import UsageError
from framework.io.kept_outputs import KeptOutputs

KEPT_AS = np.dtype("<f2")


class Teacher(NamedTuple):
    network: Network
    opt: Options  # which say what its inputs are
    shapes: dict[str, tuple[int, ...]]  # of its outputs beside the policy, for one position; the value first
    digest: str  # of its weights
    arithmetic: str  # the kind of device and the precision, on which its last digits depend
    at_once: int  # always so many positions, so that an answer does not depend on which others were still unknown


class Lessons:
    """An answer is the teacher's other outputs, and then its probabilities of the legal moves."""

    def __init__(self, teacher: Teacher, opt: TeacherOptions, wanted: Sequence[str]) -> None:
        """`wanted` has those of the teacher's other outputs that the student has too."""
        self.teacher, self._opt, self._kept = teacher, opt, KeptOutputs(opt.teacher_outputs)
        self.taught = wanted if opt.teacher_value else ()
        self.replaced = set(self.taught if opt.teacher_value == 1 else ())

    def close(self) -> None:
        self._kept.close()

    def teach(self, sample: dict[str, np.ndarray], first_row: int) -> dict[str, np.ndarray]:
        """`first_row` is the place of these samples in the batch of all ranks."""
        asked = slice(-first_row % self._opt.teacher_every, None, self._opt.teacher_every)
        question = Question(*(part[asked] for part in Question.taken_from(sample)))
        answers, start = self._answers(question), 0
        for name, shape in self.teacher.shapes.items():
            stop = start + int(np.prod(shape))
            if name in self.taught:
                output = np.array([answer[start:stop] for answer in answers], np.float32).reshape(-1, stop - start)
                output = reordered(output, question.sources[:, : stop - start]) if shape else output[:, 0]
                if name not in sample or name in self.replaced:
                    sample[name] = np.full((len(sample["s"]), *output.shape[1:]), np.nan, np.float32)
                sample[name] = self._mixed(sample[name], asked, output)
            start = stop
        if self._opt.teacher_policy:
            policy = np.zeros(question.mask.shape, np.float32)
            for row, answer in enumerate(answers):
                policy[row, question.mask[row]] = answer[start:]
            sample["policy"] = self._mixed_moves(sample, asked, reordered(policy, question.sources))
        return sample

    def _mixed(self, recorded: np.ndarray, asked: slice, output: np.ndarray) -> np.ndarray:
        share, mixed = self._opt.teacher_value, recorded.astype(np.float32)
        mixed[asked] = np.where(np.isnan(mixed[asked]), output, (1 - share) * mixed[asked] + share * output)
        return mixed

    def _mixed_moves(self, sample: dict[str, np.ndarray], asked: slice, policy: np.ndarray) -> np.ndarray:
        """A script's own target takes the place of `a`. Of several next moves, the teacher knows only the first."""
        target, share, actions = sample.get("policy", sample["a"]), self._opt.teacher_policy, policy.shape[1]
        if target.dtype.kind != "f":
            target = target[..., None] == np.arange(actions)
        soft = target.astype(np.float32).reshape(len(target), -1, actions)
        soft[asked, 0] = (1 - share) * soft[asked, 0] + share * policy / policy.sum(1, keepdims=True)
        return soft[:, 0] if soft.shape[1] == 1 else soft

    def _answers(self, question: Question) -> list[np.ndarray]:
        prefix = f"{self.teacher.digest} {self.teacher.arithmetic} {question.s.shape[1:]}".encode()
        inputs = zip(question.s, question.mask, strict=True)
        keys = [hashlib.sha256(prefix + s.tobytes() + mask.tobytes()).digest()[:16] for s, mask in inputs]
        known = self._kept.find(keys)
        if unknown := {key: row for row, key in enumerate(keys) if key not in known}:
            new = dict(zip(unknown, self._ask(question, list(unknown.values())), strict=True))
            self._kept.add(new)
            known |= new
        return [np.frombuffer(known[key], KEPT_AS) for key in keys]

    def _ask(self, question: Question, rows: Sequence[int]) -> list[bytes]:
        teacher, answers = self.teacher, []
        extras = [name for name in teacher.shapes if name != "value"]
        with teacher.network.evaluating(teacher.at_once, *extras) as evaluate:
            for start in range(0, len(rows), teacher.at_once):
                part = rows[start : start + teacher.at_once]
                logits, *outputs = evaluate(question.s[np.resize(part, teacher.at_once)])
                found = dict(zip(["value", *extras], outputs, strict=True))
                for place, row in enumerate(part):
                    legal = logits[place, question.mask[row]]
                    odds = np.exp(legal - legal.max())
                    pieces = [found[name][place].ravel() for name in teacher.shapes]
                    answers.append(np.concatenate([*pieces, odds / odds.sum()]).astype(KEPT_AS).tobytes())
        return answers


def open_lessons(teacher: Teacher, opt: TeacherOptions, student: Agent, model: object) -> Lessons:
    """From then on, the batches of `model` have the questions for the teacher."""
    if not isinstance(model, RecordedSamples):  # in an asynchronous worker; a job has refused it earlier
        raise UsageError(f"a teacher needs the positions of FMGo or FMGames, and not a {type(model).__name__}")
    if opt.teacher_policy and student.optim is None and "policy" not in student.bundle.crits:
        raise UsageError("--teacher needs a model and a criterion named 'policy'")
    wanted = [name for name in teacher.shapes if name in student.bundle]
    if not (opt.teacher_policy or wanted):
        raise UsageError("with --teacher_policy 0, both the teacher and this network need a value head")
    lessons = Lessons(teacher, opt, wanted)
    model.show_to(teacher.opt, lessons.replaced)
    return lessons
