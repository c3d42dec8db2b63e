"""torch's private parts are used in one package, and eager training does not need it."""

import ast
import re

import pytest
import torch

from bundles.private.operators import require_arguments
from tests.helpers import ROOT, python

WITHOUT_THEM = """
import builtins, re, sys
import torch

real = builtins.__import__

def guarded(name, scope=None, locals=None, fromlist=(), level=0):
    ours = (scope or {}).get("__name__", "").startswith(("framework", "bundles", "forward_models"))
    names = [name, *(f"{name}.{each}" for each in fromlist or ())]
    if ours and any(re.match(r"torch.*[.]_[a-zA-Z]", each) for each in names):
        raise ImportError(name)
    return real(name, scope, locals, fromlist, level)

builtins.__import__ = guarded
sys.modules["torch._inductor"] = sys.modules["torch._dynamo"] = None
del torch._fused_adam_, torch._fused_adamw_
torch.backends.mkldnn.is_available = lambda: False

import framework as rl
from bundles import fast_paths
from tests.stored_jobs import ENV, REPLAY

assert fast_paths.FUSED_ADAM is fast_paths.ONEDNN is fast_paths.CONVOLUTION is None
for flags in (f"--env CartPole-v1 {ENV} --ema 0.9", f"--env Pendulum-v1 --optim sac {ENV} {REPLAY}"):
    assert rl.train(rl.parse_options(flags.split(), maxepoch=1)).step
rl.train(rl.parse_options([], model_name="resnet-1x8", optimizer="muon", total_steps=8, batchsize=4, epoch_size_test=4))
assert not {"bundles.private.recording", "bundles.private.inductor"} & sys.modules.keys()
import framework.engine.compiling as compiling
compiling.missing_for_compile = lambda device: None
assert rl.train(rl.parse_options(f"--env CartPole-v1 {ENV} --compile".split(), maxepoch=1)).step
"""


def test_training_works_when_they_fail_at_import():
    done = python("-c", WITHOUT_THEM)
    assert done.returncode == 0, done.stderr
    assert re.search(
        r"--compile: the update's minibatch step runs eagerly, because torch \S+ lacks a part", done.stdout
    )


def test_none_is_imported_when_the_fast_paths_are_off(monkeypatch):
    monkeypatch.setenv("MOYO_FAST_PATHS", "0")
    script = "import sys, framework as rl\nrl.train(rl.parse_options([], env='CartPole-v1', total_steps=8, episodes=1))"
    done = python("-c", f"{script}\nsys.exit(any(name.startswith('bundles.private') for name in sys.modules))")
    assert (done.returncode, done.stderr) == (0, "")


def test_an_operator_with_other_arguments_is_not_used():
    require_arguments(torch.ops.aten.add.Tensor, "self other")  # alpha is optional
    for names in ("self", "other self"):
        with pytest.raises(ImportError):
            require_arguments(torch.ops.aten.add.Tensor, names)


def test_no_other_package_names_one():
    kinds = (torch, torch.Tensor, torch.nn.Conv2d(1, 1, 1), torch.utils.data.DataLoader([]), torch.ops.aten.add.Tensor)
    theirs = {name for kind in kinds for name in dir(kind) if re.fullmatch("_[a-zA-Z].*", name)}
    paths = [path for name in ("framework", "bundles", "forward_models") for path in ROOT.glob(f"{name}/**/*.py")]
    found = []
    for path in paths:
        for node in () if path.parent.name == "private" else ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                is_private = re.match(r"(from|import) torch\b.*[. ]_[a-zA-Z]", ast.unparse(node))
            else:
                is_private = (
                    isinstance(node, ast.Attribute) and node.attr in theirs and ast.unparse(node.value) != "self"
                )
            if is_private:
                found.append(f"{path.name}: {ast.unparse(node)}")
    assert found == []
