"""Replaces the training and the test file of a data set as one, although that takes two renames.

Both new files first get a waiting name. The change happens when the training file takes its place: a test file that
waits alone is the true one, and whoever finds it so moves it in.
"""

from contextlib import suppress
from pathlib import Path

from forward_models.protocol import ForwardModelError

TRAIN, TEST = "_train.h5", "_test.h5"


def _waiting(target: Path) -> Path:
    return target.with_name(f".{target.name}.next")


def _training_file(test: Path) -> Path:
    return test.with_name(test.name.removesuffix(TEST) + TRAIN)


def replace_both(new_train: Path, new_test: Path, test: Path) -> None:
    train = _training_file(test)
    try:
        new_train.replace(_waiting(train))
        new_test.replace(_waiting(test))
        _waiting(train).replace(train)
    finally:
        settle(test)


def catch_up(path: Path) -> None:
    """Before a file of a data set is read."""
    if path.name.endswith(TEST) and _waiting(path).exists() and not _waiting(_training_file(path)).exists():
        try:
            with suppress(FileNotFoundError):  # another process was quicker
                _waiting(path).replace(path)
        except OSError as error:
            raise ForwardModelError(
                f"`moyo index` was stopped before it replaced {path}: move {_waiting(path)} there ({error.strerror})"
            ) from error


def settle(test: Path) -> None:
    """Finish or undo a replacement. Only for whoever holds the data set's lock."""
    catch_up(test)
    _waiting(test).unlink(missing_ok=True)  # first, or it would be taken for the true one
    _waiting(_training_file(test)).unlink(missing_ok=True)
