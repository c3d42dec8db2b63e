from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

import framework as rl
from framework.cli import main
from tests.helpers import as_json
from tests.toy_envs import Match, Noise, run


def outputs(capsys, checkpoint, inputs):
    result = as_json(capsys, "export", checkpoint, "--onnx", "model.onnx")
    assert [path.name for path in Path().glob("*model*")] == ["model.onnx"]
    return dict(zip(result["outputs"], onnxruntime.InferenceSession("model.onnx").run(None, inputs), strict=True))


@pytest.mark.parametrize(("kind", "rule"), [("multi", "q_learning"), ("box", "ppo"), ("box", "sac")])
def test_onnx_acts_as_the_agent_does_with_its_scaling(kind, rule, capsys):
    out = run(lambda: Match(kind), rule, normalize_obs=True).out
    agent, s = rl.load_agent(out, device="cpu"), np.random.default_rng(0).normal(size=(7, 2)).astype(np.float32) * 5
    found = outputs(capsys, out, {"s": s})
    np.testing.assert_allclose(found["action"], agent.predict(s), atol=1e-4)
    if rule == "ppo":
        np.testing.assert_allclose(found["value"], agent.value(s), atol=1e-4)


def test_each_part_of_a_nested_observation_is_an_input(capsys):
    space = spaces.Dict(eye=spaces.Box(0, 255, (8, 8, 3), np.uint8), rest=spaces.Tuple([spaces.Discrete(3)]))
    out, s = run(lambda: Noise(space), "ppo").out, space.sample()
    found = outputs(capsys, out, {"s.eye": s["eye"][None], "s.rest.0": np.array(s["rest"])})
    np.testing.assert_allclose(found["value"][0], rl.load_agent(out, device="cpu").value(s), atol=1e-4)


def test_a_go_network(go_run, capsys):
    s, bundle = torch.rand(5, 30, 7, 7), rl.load_agent(go_run, device="cpu").bundle.eval()
    found = outputs(capsys, go_run, {"s": s.numpy()})
    for name, output in bundle(s).items():
        np.testing.assert_allclose(found[name], output.detach(), atol=1e-4)


def test_a_missing_extra_is_named(go_run, capsys, monkeypatch):
    monkeypatch.setattr("framework.errors.find_spec", lambda name: None)
    assert main(["export", go_run, "--onnx", "model.onnx"]) == 2
    assert "pip install '.[onnx]'" in capsys.readouterr().err
