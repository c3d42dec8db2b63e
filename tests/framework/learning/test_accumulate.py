import signal

import pytest
import torch
from torch import nn

from tests.helpers import run_signs, same_weights, signs_agent


def model():
    torch.manual_seed(0)
    return nn.Linear(3, 2)


def test_several_batches_make_the_step_of_one_large_batch():
    s, a = torch.randn(3, 12, 3), torch.randint(2, (3, 12))
    whole, parts = (signs_agent(model(), optimizer="sgd", max_grad_norm=0.1, accumulate=n) for n in (1, 3))
    for inputs, labels in zip(s, a, strict=True):
        whole.optimize({"s": inputs, "a": labels})
        for rows in torch.arange(12).chunk(3):
            parts.optimize({"s": inputs[rows], "a": labels[rows]})
    torch.testing.assert_close(parts.bundle.state_dict(), whole.bundle.state_dict())


def test_a_run_resumes_within_a_step():
    stop = {"onUpdate": lambda state: state.step == 2 and signal.raise_signal(signal.SIGTERM)}
    with pytest.raises(KeyboardInterrupt):
        run_signs(stop, model=model(), accumulate=3, out="run")
    resumed, straight = run_signs(accumulate=3, out="run", resume=True), run_signs(model=model(), accumulate=3)
    assert same_weights(resumed.agent.bundle, straight.agent.bundle)
