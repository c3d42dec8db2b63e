"""Prints the metrics and a digest of the weights of many short seeded runs, one line a run.

A change that should not alter results must leave this output as it was. It uses the public interface alone, so it also
runs against an older checkout. Bits differ between processors, so compare on one machine.

PYTHONPATH=OLD_CHECKOUT python scripts/fingerprint.py > old.txt
python scripts/fingerprint.py | diff old.txt -
"""

import contextlib
import hashlib
import json
import os
import sys
import tempfile
from pathlib import Path

import safetensors.numpy
import torch

from framework.cli import main as moyo

CONTROL = "--total_steps 1200 --epoch_size 400 --episodes 3 --num_forward_models 4 --hidden_sizes 16,16"
CARTPOLE, PENDULUM = f"--env CartPole-v1 {CONTROL}", f"--env Pendulum-v1 --max_episode_steps 60 {CONTROL}"
REPLAY, ROLLOUTS = "--warmup 200 --batchsize 16 --opt_interval 8 --replay_capacity 700", "--rollout_length 25"
GO = "--model_name resnet-1x8 --batchsize 16 --epoch_size 96 --epoch_size_test 40 --maxepoch 2"
SELF_PLAY = "--game go --optim ppo --board_size 5 --num_forward_models 4 --epoch_size 96 --episodes 4 --maxepoch 3"
ALPHAZERO = "--simulations 4 --num_forward_models 8 --batchsize 32 --epoch_size 400 --episodes 4 --maxepoch 2"
OFFLINE = "--total_steps 960 --epoch_size 320 --batchsize 32 --episodes 2 --hidden_sizes 16"
RUNS = {
    "q_learning": f"{CARTPOLE} {REPLAY} --optim q_learning",
    "double_q_learning": f"{CARTPOLE} {REPLAY} --optim double_q_learning --tau 0.1 --sampling random --T 0.5",
    "policy_gradient": f"{CARTPOLE} --optim policy_gradient --batchsize 100",
    "policy_gradient_box": f"{PENDULUM} --optim policy_gradient --batchsize 100 --normalize_obs",
    "actor_critic": f"{CARTPOLE} {ROLLOUTS} --optim actor_critic --shared_model --entropy_weight 0.01",
    "ppo": f"{CARTPOLE} {ROLLOUTS} --optim ppo --batchsize 32 --ppo_epochs 2",
    "ppo_box": f"{PENDULUM} {ROLLOUTS} --optim ppo --critic_alpha 0.01 --critic_warmup 300 --nthread 2",
    "ppo_masks": f"--env Taxi-v4 --max_episode_steps 30 {CONTROL} {ROLLOUTS} --optimizer rmsprop --schedule cosine",
    "ppo_recurrent": f"{CARTPOLE} {ROLLOUTS} --optim ppo --recurrent gru --sequence_length 5 --ppo_epochs 2",
    "prioritized": f"{CARTPOLE} {REPLAY} --optim double_q_learning --prioritized",
    "ddpg": f"{PENDULUM} {REPLAY} --optim ddpg --eps 0.1",
    "td3": f"{PENDULUM} {REPLAY} --optim td3 --normalize_obs --return_steps 3",
    "sac": f"{PENDULUM} {REPLAY} --optim sac",
    "sac_wide": f"{PENDULUM} {REPLAY} --optim sac --hidden_sizes 256,256 --batchsize 128 --opt_interval 100",
    "cacla": f"{PENDULUM} {REPLAY} --optim cacla",
    "cacla_average": f"{PENDULUM} {REPLAY} --optim cacla --reward_mode average --target_interval 5",
    "go": f"{GO} --nstep 2",
    "go_value": f"{GO} --with_value --userank --feature_type tactical --optimizer muon --model_name resnet-1x16-sym",
    "go_ownership": f"{GO} --with_ownership --all_ranks",
    "self_play": f"{SELF_PLAY} --init_from go_value --rollout_length 8",
    "self_play_critic": f"{SELF_PLAY} --init_from go --optim actor_critic",
    "self_play_episodes": f"{SELF_PLAY} --init_from go --optim policy_gradient --batchsize 32",
    "alphazero": f"--game connect_four {ALPHAZERO} --model_name resnet-1x8",
    "alphazero_go": f"--game go {ALPHAZERO} --init_from go --board_size 5",
    "clone": f"--minari ppo-v0 {OFFLINE}",
    "offline_q": f"--minari ppo-v0 {OFFLINE} --optim double_q_learning",
    "clone_box": f"--minari sac-v0 {OFFLINE} --clone_for sac",
    "td3_bc": f"--minari sac-v0 {OFFLINE} --optim td3",
    "from_clone": f"{PENDULUM} {REPLAY} --optim sac --init_from clone_box --hidden_sizes 16 --critic_warmup 100",
}


def fingerprint(folder: Path) -> str:
    tensors = safetensors.numpy.load_file(folder / "last.safetensors")
    weights = b"".join(tensors[name].tobytes() for name in sorted(tensors) if name.startswith("models/"))
    lines = [json.loads(line) | {"seconds": 0} for line in (folder / "metrics.jsonl").read_text().splitlines()]
    return f"{hashlib.sha256(weights).hexdigest()[:16]} {json.dumps(lines)}"


def run(*words: str) -> None:
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        if status := moyo([*words, "--device", "cpu"]):
            sys.exit(status)


def main() -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as home, contextlib.chdir(home):
        os.environ["MINARI_DATASETS_PATH"] = f"{home}/minari"
        for name, flags in RUNS.items():
            run("train", *flags.split(), "--seed", "3", "--out", name)
            if name in ("ppo", "sac"):
                run("evaluate", f"{name}/last.safetensors", "--episodes", "6", "--record", f"{name}-v0")
            print(name, fingerprint(Path(name)), flush=True)


if __name__ == "__main__":
    main()
