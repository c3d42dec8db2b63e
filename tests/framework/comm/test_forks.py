import os
import threading
from types import SimpleNamespace

import pytest
import torch

from framework.comm.group import Group

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
CALLS = {
    "reduce": lambda group: group.reduce(torch.ones(2)),
    "begin_sum": lambda group: group.begin_sum(torch.ones(2))(),
    "broadcast": lambda group: group.broadcast("text"),
}


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("call", CALLS)
def test_no_child_is_forked_while_gloo_may_still_enter_python(call, monkeypatch):
    held = []

    def collective(tensor, *_, **__):
        held.append(tensor)
        return SimpleNamespace(wait=lambda: None)

    monkeypatch.setattr(torch.distributed, "all_reduce", collective)
    monkeypatch.setattr(torch.distributed, "broadcast", collective)
    CALLS[call](Group(0, 2, SimpleNamespace(use=lambda operation: operation(None))))
    assert held
    threading.Timer(0.2, held.clear).start()
    if not (child := os.fork()):
        os._exit(len(held))
    assert os.waitpid(child, 0)[1] == 0
