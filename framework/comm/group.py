"""What the processes of a run say to each other. With one process, nothing is sent."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, Protocol

import optree
import torch
import torch.distributed as dist
from torch import Tensor

from framework.comm.forks import lent
from framework.comm.transport import decode, encode
from framework.io.tensors import to_device

# For a single peer. Its death closes the socket, and whoever waits for a worker keeps a clock of its own.
PATIENCE = timedelta(days=7)


def uses_nccl(device: torch.device) -> bool:
    """Windows has none."""
    return device.type == "cuda" and dist.is_nccl_available()


class Connection(Protocol):
    def use(self, operation: Callable[[Any], Any]) -> None:
        """Call `operation` with the gloo process group, and explain it if that fails."""


class Group:
    """Every rank must make the same collective calls in the same order."""

    def __init__(self, rank: int = 0, size: int = 1, connection: Connection | None = None) -> None:
        self.rank, self.size, self._connection = rank, size, connection

    def _use(self, operation: Callable[[Any], Any]) -> None:
        if self._connection is not None:
            self._connection.use(operation)

    def part(self, total: int) -> range:
        """This rank's share of `total` things. Rank 0 has the largest."""
        each, spare = divmod(total, self.size)
        start = self.rank * each + min(self.rank, spare)
        return range(start, start + each + (self.rank < spare))

    def reduce(self, tensor: Tensor, op: Any = dist.ReduceOp.SUM) -> Tensor:
        """In place. A GPU's tensor goes through the default group, if that has NCCL, and else by way of the host."""
        if not (tensor.is_cpu or uses_nccl(tensor.device)):
            return tensor.copy_(self.reduce(tensor.cpu(), op))
        self._use(lambda gloo: dist.all_reduce(lent(tensor), op, gloo if tensor.is_cpu else None))
        return tensor

    def begin_sum(self, tensor: Tensor) -> Callable[[], Tensor]:
        """`reduce` in the background. The function that it returns waits for the result."""
        sent, works = tensor if uses_nccl(tensor.device) else tensor.cpu(), []
        self._use(
            lambda gloo: works.append(dist.all_reduce(lent(sent), group=gloo if sent.is_cpu else None, async_op=True))
        )

        def result() -> Tensor:
            self._use(lambda _: works.pop().wait())  # popped, since it holds the process group and its sockets
            return sent.to(tensor.device)

        return result

    def total(self, count: int) -> int:
        return count if self.size == 1 else int(self.reduce(torch.tensor([int(count)])))

    def mean(self, value: Tensor) -> Tensor:
        return value if self.size == 1 else self.reduce(value / self.size)

    def wait_for_all(self) -> None:
        self.total(0)

    def send(self, tree: Any, rank: int) -> None:
        message = encode(tree)
        self._use(lambda gloo: gloo.send([torch.tensor([len(message)])], rank, 0).wait(PATIENCE))
        self._use(lambda gloo: gloo.send([message], rank, 0).wait(PATIENCE))

    def receive(self, rank: int) -> Any:
        length = torch.tensor([0])
        self._use(lambda gloo: gloo.recv([length], rank, 0).wait(PATIENCE))
        message = torch.empty(int(length), dtype=torch.uint8)
        self._use(lambda gloo: gloo.recv([message], rank, 0).wait(PATIENCE))
        return decode(message)

    def collect(self, tree: Any) -> list[Any]:
        """On rank 0, every rank's tree; on the others, none."""
        self.wait_for_all()  # unlike a send, this gives up on a machine that has gone silent
        if self.rank:
            self.send(tree, 0)
            return []
        return [tree, *map(self.receive, range(1, self.size))]

    def broadcast(self, tree: Any) -> Any:
        """Rank 0's tree. Its tensors arrive on the CPU."""
        if self.size == 1:
            return tree
        length = self.total(0 if self.rank else len(message := encode(tree)))
        if self.rank:
            message = torch.empty(length, dtype=torch.uint8)
        self._use(lambda gloo: dist.broadcast(lent(message), 0, gloo))
        return decode(message)

    def gather(self, tree: Any) -> list[Any]:
        """Every rank's tree, on every rank."""
        return self.broadcast(self.collect(tree))

    def join_rows(self, rows: Any) -> Any:
        """The batches of all ranks, end to end."""
        if self.size == 1:
            return rows
        joined = optree.tree_map(lambda *parts: torch.cat(parts), *self.gather(rows))
        return to_device(joined, optree.tree_leaves(rows)[0].device)
