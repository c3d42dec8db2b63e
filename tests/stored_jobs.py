"""The programs whose runs are in stored/0.2.0 and stored/0.3.0. Those releases ran each for one epoch."""

import warnings
from dataclasses import make_dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import framework as rl
from bundles.go import build_policy_model
from forward_models import IndexedDataset
from forward_models.go import FMGo
from tests.helpers import Signs

GO = "--board_size 5 --model_name resnet-1x2 --feature_type complete"
GAME = "--simulations 2 --num_forward_models 2 --batchsize 8 --epoch_size 64 --episodes 2 --replay_capacity 100"
ENV = "--hidden_sizes 2 --num_forward_models 2 --epoch_size 32 --episodes 2 --max_episode_steps 8"
REPLAY = "--warmup 8 --batchsize 4 --opt_interval 4 --replay_capacity 100"
COMMANDS = {
    "alphazero": f"--game connect_four --model_name mlp-0x2 {GAME}",
    "alphazero_go": f"--game go {GO} {GAME}",
    "self_play": f"--self_play {GO} --with_value --num_forward_models 2 --rollout_length 4 --epoch_size 8 --episodes 2",
    "recurrent": f"--env CartPole-v1 --recurrent gru {ENV} --rollout_length 8 --sequence_length 4",
    "dueling": f"--env CartPole-v1 --optim dqn --prioritized {ENV} {REPLAY} --num_forward_models 8",
    "recipe": f"--env Pendulum-v1 --recipe pendulum-sac {ENV} {REPLAY}",
    "a3c": f"--env CartPole-v1 --optim a3c {ENV} --num_workers 1",
    "seeds": f"--env Pendulum-v1 --seeds 1 {ENV} --rollout_length 8",
    "minari": "--minari swing-v0 --optim td3 --hidden_sizes 2 --batchsize 4 --epoch_size 8 --episodes 2",
    "gomoku": f"--game openspiel:gomoku(size=3,connect=3) --model_name resnet-0x2 {GAME}",
    "accumulate": f"--env CartPole-v1 {ENV} --rollout_length 8 --ppo_epochs 1 --accumulate 3",
    "ownership": "--datasource toy --dataset_dir . --model_name resnet-1x2 --batchsize 2 --epoch_size 4 --userank",
}
RECORDS = "--datasource go --dataset_dir dataset --batchsize 2 --epoch_size 4 --epoch_size_test 4"
OF_0_3_0 = {
    "iql": "--datasource plant --dataset_dir dataset --hidden_sizes 2 --batchsize 4 --epoch_size 8",
    "prefill": f"--env tests.toy_logs:Battery --optim sac --prefill plant {ENV} {REPLAY}",
    "hidden": "--game examples.games.kuhn:Kuhn --model_name mlp-0x2 --num_envs 4 --rollout_length 2 --epoch_size 8 "
    "--episodes 2",
    "three": f"--game examples.games.three_in_a_row:ThreeInARow --model_name mlp-0x2 {GAME} --episodes 3",
    "go_ppo": f"--game go --optim ppo {GO} --num_envs 2 --rollout_length 4 --epoch_size 8 --episodes 2",
    "endings": f"{RECORDS} --model_name resnet-1x2",
    "student": f"{RECORDS} --model_name resnet-1x2 --teacher endings/best.safetensors",
    "katago": f"{RECORDS} --init_from toy.bin.gz --teacher_value 0",
}


def outputs(name):
    """The first of the policy's, for an input of ones."""
    agent = rl.load_agent(f"{name}/last.safetensors", device="cpu")
    s = torch.ones(1, *(agent.actor.observation_shape or agent.actor.observation_space.shape))
    return agent.bundle.eval().output("policy", s).flatten()[:4].tolist()


def write_episodes():
    import minari
    from minari.data_collector import EpisodeBuffer

    steps = np.linspace(-1, 1, 9, dtype=np.float32)[:, None]
    ends = {"terminations": np.zeros(8, bool), "truncations": np.arange(8) == 7}
    episode = EpisodeBuffer(observations=steps.repeat(3, 1), actions=steps[1:], rewards=-steps[1:, 0], **ends)
    with warnings.catch_warnings(action="ignore"):
        minari.create_dataset_from_buffers("swing-v0", [episode], env=gym.make("Pendulum-v1", max_episode_steps=8))


def loader(argv):
    opt = rl.parse_options(argv)
    x = torch.linspace(-1, 1, 36).view(12, 3)
    batches = DataLoader(TensorDataset(x, (x[:, 0] > 0).long()), 4, shuffle=True)
    agent = rl.Agent(rl.Bundle(nn.Linear(3, 2), nn.CrossEntropyLoss()), opt, optimizer=torch.optim.AdamW)
    return rl.run_rl(agent, {"forward_model_generator": lambda *_: batches})


def own_records(argv):
    opt = rl.parse_options(argv, batchsize=4, epoch_size=8, epoch_size_test=4)
    agent = rl.Agent(rl.Bundle(nn.Linear(3, 2), nn.CrossEntropyLoss()), opt)
    return rl.run_rl(agent, {"forward_model_generator": lambda *_: Signs()})


def own_flags(argv, patience="patience"):
    """One flag is unknown to Moyo, one is another job's, and that release let the third hide a flag of this job."""
    flags = make_dataclass("Flags", [("where", Path, Path("a")), ("game", str, "chess"), (patience, str, "little")])
    opt = rl.parse_options([*ENV.split(), *argv], extra=flags, optim="ppo", rollout_length=8)
    models = {"policy": nn.Linear(4, 2), "value": nn.Sequential(nn.Linear(4, 1), nn.Flatten(0))}
    agent = rl.make_agent("CartPole-v1", opt, bundle=rl.Bundle(models))
    return rl.run_rl(agent, {"forward_model_generator": lambda *_: gym.make("CartPole-v1")})


def go_script(argv):
    opt = rl.parse_options(argv, datasource="toy", dataset_dir=".", model_name="resnet-1x2", batchsize=2, epoch_size=4)
    model, crits = build_policy_model(opt)
    agent = rl.Agent(rl.Bundle({"policy": model}, crits), opt)
    table = {"forward_model_generator": lambda _, part: FMGo(IndexedDataset([f"toy_{part}"], "."), part, opt)}
    return rl.run_rl(agent, table)


SCRIPTS = {script.__name__: script for script in (loader, own_records, own_flags, go_script)}
