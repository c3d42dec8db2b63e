"""Training, matches and play in games with chance, hidden information and any number of players."""

import json
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from pettingzoo.classic.tictactoe import tictactoe
from pettingzoo.utils.conversions import turn_based_aec_to_parallel

import framework as rl
from examples.games.kuhn import Kuhn
from examples.games.pig import Pig
from forward_models.games.make import as_game
from framework.acting import trajectories
from framework.acting.search.gumbel import GumbelSearch
from framework.cli import main
from tests.helpers import as_json, lines, python, same_weights
from tests.toy_games import TINY, searcher

PUZZLE, PIG = "examples.games.puzzle:EightPuzzle", "examples.games.pig:Pig"
THREE, KUHN = "examples.games.three_in_a_row:ThreeInARow", "examples.games.kuhn:Kuhn"
TURNS = "pettingzoo.classic.tictactoe.tictactoe:env"
SEARCHED = TINY | {"num_forward_models": 2, "total_steps": 420, "epoch_size": 140, "episodes": 3, "keep_games": 1}
POLICY = {"num_forward_models": 8, "rollout_length": 4, "batchsize": 16, "episodes": 6, "model_name": "mlp-1x16"}
POLICY |= {"total_steps": 420, "epoch_size": 140, "device": "cpu"}
RUNS = {
    "puzzle": SEARCHED | {"game": PUZZLE},
    "pig": SEARCHED | {"game": PIG, "total_steps": 900, "epoch_size": 300},
    "three": SEARCHED | {"game": THREE},
    "kuhn": POLICY | {"game": KUHN},
    "three by ppo": POLICY | {"game": THREE, "optim": "ppo"},
    "turns": POLICY | {"env": TURNS},
}


def train(name, out, *tables):
    return rl.train(rl.parse_options(["--resume", "--out", str(out)], **RUNS[name]), *tables)


def named(name):
    return next([f"--{flag}", RUNS[name][flag]] for flag in ("game", "env") if flag in RUNS[name])


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return {name: train(name, tmp_path_factory.mktemp("kinds") / "run").out for name in RUNS}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_to_the_same_bits(name, runs):
    for callback in ("onUpdate", "onForward", "onEndEpoch"):
        with pytest.raises(KeyboardInterrupt):
            train(name, "cut", {callback: lambda state: signal.raise_signal(signal.SIGTERM)})
    bundle = train(name, "cut").agent.bundle
    assert same_weights(bundle.models, rl.load_agent(runs[name] / "last.safetensors").bundle.models)
    assert [line | {"seconds": 0} for line in lines("cut")] == [line | {"seconds": 0} for line in lines(runs[name])]


def test_one_player_has_a_return_and_several_a_rating(runs):
    assert lines(runs["puzzle"])[-1]["test"] == {"return": -100, "length": 100}
    assert lines(runs["pig"])[-1]["test"].keys() == {"elo", "win_percent", "length"}
    for name in ("three", "kuhn", "turns"):
        assert lines(runs[name])[-1]["test"].keys() == {"elo", "win_percent", "return", "length"}


@pytest.mark.parametrize("name", RUNS)
def test_a_match_rotates_the_seats_and_its_games_replay(name, runs, capsys):
    found = as_json(capsys, "match", runs[name], "random", "--games", 6, "--out", "match", *named(name))
    game = as_game(named(name)[1])
    records = sorted(map(json.loads, Path("match/games.jsonl").read_text().splitlines()), key=lambda r: r["number"])
    assert [record["player"] for record in records] == [number % game.num_players for number in range(6)]
    assert found["wins"] == sum(record["score"] > 0 for record in records)
    seeds = [record.get("seed", 0) for record in records]
    assert len(set(seeds)) == (6 // game.num_players if game.has_chance else 1)
    returns = game.look(game.replay([record["actions"] for record in records], seeds)).returns()
    for record, each in zip(records, returns.tolist(), strict=True):
        assert each[record["player"]] == (record["score"] if game.is_duel else record["returns"][record["player"]])


@pytest.mark.parametrize("name", ["puzzle", "pig", "three"])
def test_kept_games_are_read_back_with_their_chance(name, runs):
    game, path = as_game(RUNS[name]["game"]).game, runs[name] / "games.jsonl"
    records, kept = list(rl.read_games(path, RUNS[name]["game"])), list(map(json.loads, path.read_text().splitlines()))
    assert kept and [np.ravel(game.result(each.state(-1)))[0] for each in records] == [each["score"] for each in kept]


def test_games_of_dice_make_a_data_set_and_those_of_three_do_not(runs, capsys):
    as_json(capsys, "match", runs["pig"], "random", "--games", 20, "--out", "match", *named("pig"))
    as_json(capsys, "index", "match", "--datasource", "pig", "--test_fraction", 0.3, *named("pig"))
    sizes = ["--model_name", "mlp-1x8", "--total_steps", 128, "--epoch_size_test", 64]
    assert as_json(capsys, "train", "--datasource", "pig", *sizes, *named("pig"))["samples"] == 128
    assert main(["index", str(runs["three"]), "--datasource", "three", *named("three")]) == 2
    assert "needs a zero-sum game of two" in capsys.readouterr().err


@pytest.mark.parametrize("name", RUNS)
def test_a_person_plays_to_the_end(name, runs, monkeypatch, capsys):
    typed = iter(["hint", *map(str, range(25))] * 400)
    monkeypatch.setattr("builtins.input", lambda prompt: next(typed))
    size = ["--simulations", 2] if name in ("puzzle", "pig", "three") else []
    assert as_json(capsys, "play", runs[name], "--seed", 0, *size, *named(name))["result"] is not None


@pytest.mark.parametrize(("game", "shown"), [(KUHN, "You hold the"), ("tests.toy_games:Guess", "You observe")])
def test_a_person_sees_no_secret(game, shown, monkeypatch, capsys):
    out = rl.train(rl.parse_options([], **POLICY, game=game)).out
    typed = iter(["undo", "0", "undo", "1", "1"])
    monkeypatch.setattr("builtins.input", lambda prompt: next(typed))
    capsys.readouterr()
    assert main(["play", str(out), "--game", game]) == 0
    text = capsys.readouterr().out
    assert shown in text and "no undo" in text
    assert "secret" not in text and "values its position" not in text


def test_a_player_of_a_hidden_game_samples_and_never_searches(runs):
    player, state = rl.load_player(runs["kuhn"], game=Kuhn, seed=0), ((1, 0), "")
    found = player.analyze(states=[state] * 2000)
    assert 0.05 < found[0].policy[1] == pytest.approx(np.mean([each.action for each in found]), abs=0.04)
    with pytest.raises(rl.UsageError, match="hidden information"):
        rl.load_player(runs["kuhn"], 4, Kuhn)
    with pytest.raises(rl.UsageError, match="give only state="):
        rl.load_player(runs["pig"], game=Pig).analyze([0, 0])


def test_rows_of_scores_are_no_board():
    opt = rl.parse_options([], game="openspiel:pig(players=3)")
    assert rl.make_agent(opt.game, opt).actor.observation_space.shape[-1] == 101 and opt.model_name.startswith("mlp")


def test_each_players_moves_are_episodes_of_their_own():
    search = searcher(GumbelSearch, THREE, 0)
    games = trajectories.play(search.game, search.network, 5, 1.0, np.random.default_rng(0))
    steps, ends = games.steps, np.flatnonzero(games.steps["terminated"])
    assert (len(ends), len(steps["a"])) == (15, games.lengths.sum())
    assert steps["r"][ends].tolist() == games.returns.ravel().tolist()
    assert not np.delete(steps["r"], ends).any()
    for row in np.flatnonzero(~steps["terminated"]):  # by its next turn, each has moved once, and it sees its own mark
        new = steps["s_next"][row] - steps["s"][row]
        assert (new.sum((1, 2)).tolist(), new[0].argmax()) == ([1, 1, 1], steps["a"][row])


def test_rewards_on_the_way_reach_the_step_that_earned_them():
    search = searcher(GumbelSearch, PUZZLE, 0)
    games = trajectories.play(search.game, search.network, 2, 1.0, np.random.default_rng(0))
    assert (games.steps["r"].tolist(), games.to_come.tolist()) == ([-1] * 200, [*range(-100, 0)] * 2)


class Ladder:
    """Three steps, each of which pays a thousand for naming the number that is shown."""

    num_players, num_actions = 1, 3

    def initial_state(self, random):
        return 0, 0, int(random.integers(3))

    def legal_actions(self, state):
        return range(3)

    def next_state(self, state, action, random):
        return state[0] + 1, state[1] + 1000 * (action == state[2]), int(random.integers(3))

    def score(self, state):
        return state[1]

    def result(self, state):
        return state[1] if state[0] == 3 else None

    def observe(self, state):
        return [*np.eye(3)[state[0]], *np.eye(3)[state[2]]]


@pytest.mark.parametrize(
    "sizes", [TINY | {"optim": "alphazero", "alpha": 0.02}, POLICY | {"optim": "ppo", "alpha": 0.01}]
)
@pytest.mark.long
def test_a_script_learns_returns_in_its_own_units(sizes):
    opt = rl.parse_options([], **sizes | {"total_steps": 4000, "epoch_size": 4000})
    state = rl.run_rl(rl.make_agent(Ladder(), opt), {"forward_model_generator": lambda *_: Ladder()})
    found = rl.load_player(state.out, game=Ladder).analyze(state=(1, 1000, 2))
    assert (state.test_errs["return"], found.action, found.value) == (3000, 2, pytest.approx(3000, abs=300))


@pytest.mark.parametrize("wrap", [lambda env: env, turn_based_aec_to_parallel])
def test_a_script_trains_on_an_environment_with_turns(wrap):
    def run(*words):
        opt = rl.parse_options([*words, "--out", "run"], optim="ppo", total_steps=64, num_forward_models=2, episodes=2)
        table = {"forward_model_generator": lambda *_: wrap(tictactoe.env())}
        return rl.run_rl(rl.make_agent(wrap(tictactoe.env()), opt), table)

    before = run().samples
    (env := tictactoe.env()).reset()
    env.step(4)
    agent = run("--resume", "--total_steps", str(before + 1)).agent
    assert lines("run")[-1]["samples"] > before and agent.predict(env.last()[0]) in set(range(9)) - {4}


def test_a_run_with_turns_is_repeated_evaluated_and_exported(runs, capsys):
    again = as_json(capsys, "train", "--config", runs["turns"], *named("turns"))
    assert again["test"] == lines(runs["turns"])[-1]["test"]
    assert "win_percent" in as_json(capsys, "evaluate", runs["turns"], *named("turns"))
    assert as_json(capsys, "export", runs["three"], "--onnx", "three.onnx")["outputs"][:2] == ["policy", "value"]


def test_the_magnet_holds_the_policy_and_follows_it():
    def distances(**magnet):
        opt = rl.parse_options([], game=KUHN, alpha=0.01, **POLICY | {"total_steps": 2000}, **magnet)
        agent, s = rl.make_agent(Kuhn, opt), torch.eye(7)
        first = agent.bundle.eval().output("policy", s).softmax(1)
        rl.run_rl(agent, {"forward_model_generator": lambda *_: Kuhn})
        return [
            (agent.bundle.eval().output(name, s).softmax(1) - first).abs().max() for name in ("policy", "fix_policy")
        ]

    held, following = distances(magnet_weight=20, magnet_rate=0), distances(magnet_weight=0, magnet_rate=1)
    assert held[1] == 0 < held[0] < following[0] / 2 and abs(following[0] / following[1] - 1) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("name", ["kuhn", "three"])
def test_two_ranks_train_together(name):
    flags = [word for flag, value in RUNS[name].items() for word in (f"--{flag}", value)]
    done = python("-m", "framework", "train", *flags, "--nGPU", 2, "--out", "run")
    assert done.returncode == 0, done.stderr
    assert lines("run")[-1]["samples"] >= 420


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (f"--game {KUHN} --optim alphazero", "train it with --optim ppo"),
        (f"--game {KUHN} --simulations 4", "ignores --simulations"),
        (f"--env {TURNS} --optim dqn", "use --optim ppo"),
        (f"--env {TURNS} --nprocess 2", "ignores --nprocess"),
        (f"--env {TURNS} --game {KUHN}", "--game excludes --env"),
        ("--game connect_four --optim sac", "actor_critic, alphazero, policy_gradient, ppo, not sac"),
    ],
)
def test_mistakes_are_named(words, cause, capsys):
    assert main(["train", *words.split()]) == 2
    assert cause in capsys.readouterr().err
