"""--teacher, for several games and kinds of input."""

import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import framework as rl
from bundles.go import build_policy_model
from forward_models import IndexedDataset
from forward_models.games.symmetries import reordered
from forward_models.go import FMGo
from forward_models.go.rules import symmetries
from framework.streams.teacher import Lessons, open_lessons
from framework.tasks.games.teacher import open_teacher
from framework.tasks.go.records import GoRecords
from tests.helpers import as_json, lines, python, same_weights
from tests.toy_games import write_random_games
from tests.toy_katago import Toy

SIZES = {"model_name": "resnet-1x8", "batchsize": 16, "epoch_size": 64, "epoch_size_test": 16, "maxepoch": 1}
SIZES |= {"device": "cpu", "bfloat16": False}
CLOSE = {"atol": 2e-3, "rtol": 2e-3}  # of float16


@pytest.fixture
def go(games_dir):
    return {"datasource": "toy", "dataset_dir": games_dir, "with_ownership": True, **SIZES}


@pytest.fixture
def asked(monkeypatch):
    """How many positions a teacher was asked about, each time."""
    counts, ask = [], Lessons._ask
    monkeypatch.setattr(
        Lessons, "_ask", lambda self, question, rows: counts.append(len(rows)) or ask(self, question, rows)
    )
    return counts


def train(*tables, **options):
    return rl.train(rl.parse_options([], **options), *tables)


def batches(partition="train", **options):
    """Those of a run, end to end."""
    seen = []
    train({"onSample": lambda state: seen.append(state.sample) if state.signature == partition else None}, **options)
    return {key: torch.cat([sample[key] for sample in seen]).numpy() for key in seen[0]}


def opinions(teacher, s, mask):
    with (bundle := rl.load_agent(teacher).bundle).inference():
        outputs = bundle(torch.from_numpy(s))
    logits = outputs["policy"].reshape(len(s), -1, mask.shape[1])[:, 0].masked_fill(~torch.from_numpy(mask), -torch.inf)
    return {name: output.numpy() for name, output in (outputs | {"policy": logits.softmax(1)}).items()}


def test_a_teacher_of_other_planes_is_turned_with_the_students(go):
    teacher = Toy().save()
    taught = batches(**go, teacher=teacher, teacher_policy=0.25, data_augmentation=True)
    plain = batches(**go, feature_type="katago", with_rank_gap=False, data_augmentation=False, vary_komi=True)
    assert (taught["ply"] == plain["ply"]).all() and len(set(taught["symmetry"])) == 8
    expected, images = opinions(teacher, plain["s"], plain["mask"]), symmetries(7)[taught["symmetry"]].astype(int)
    policy = 0.75 * np.eye(50)[plain["a"][:, 0]] + 0.25 * expected["policy"]
    np.testing.assert_allclose(reordered(taught["policy"], images), policy, **CLOSE)
    np.testing.assert_allclose(reordered(taught["ownership"], images[:, :-1]), expected["ownership"], **CLOSE)
    for name in ("value", "score"):
        np.testing.assert_allclose(taught[name], expected[name], **CLOSE)


def test_the_records_keep_their_share_and_what_the_teacher_lacks(go, go_run):
    options = go | {"data_augmentation": False, "nstep": 2}
    taught, plain = batches(**options, teacher=go_run, teacher_value=0.25), batches(**options)
    as_it_sees = batches(
        **options | {"with_ownership": False, "with_value": True}, userank=True, feature_type="extended"
    )
    value = opinions(go_run, as_it_sees["s"], plain["mask"])["value"]
    assert np.isnan(plain["value"]).any()
    expected = np.where(np.isnan(plain["value"]), value, 0.75 * plain["value"] + 0.25 * value)
    np.testing.assert_allclose(taught["value"], expected, **CLOSE)
    np.testing.assert_array_equal(taught["ownership"], plain["ownership"])
    np.testing.assert_array_equal(taught["policy"][:, 1], np.eye(50)[plain["a"][:, 1]])


def test_it_can_be_asked_about_a_part_of_each_batch(go, asked):
    options = go | {"teacher": Toy().save(), "batchsize": 16}
    some = batches(**options, teacher_every=3)
    assert sum(asked) <= 4 * 6
    every, is_asked = batches(**options), np.arange(64) % 16 % 3 == 0
    for name in ("policy", "value", "score", "ownership"):
        np.testing.assert_allclose(some[name][is_asked], every[name][is_asked], **CLOSE)
    assert all(np.isnan(some[name][~is_asked]).all() for name in ("value", "score", "ownership"))
    np.testing.assert_array_equal(some["policy"][~is_asked], np.eye(50)[some["a"][~is_asked, 0]])
    assert np.isfinite(lines(train(**options, teacher_every=3, out="run").out)[0]["train"]["ownership"])


@pytest.mark.parametrize("cut", [1, 2, 6])
def test_the_ranks_ask_about_the_same_samples_as_one_process(cut, go):
    opt = rl.parse_options([], **go, teacher=Toy().save(), teacher_every=4)
    agent, model = GoRecords().new_agent(opt), FMGo(IndexedDataset(["toy_train"], opt.dataset_dir), "train", opt)
    with closing(open_lessons(open_teacher(opt.teacher, agent), opt, agent, model)) as lessons:
        whole, *parts = (
            lessons.teach(model.read(model.plan(0, start, stop - start)), start)
            for start, stop in ((0, 8), (0, cut), (cut, 8))
        )
    for name in ("policy", "value", "score", "ownership"):
        np.testing.assert_array_equal(np.concatenate([part[name] for part in parts]), whole[name])


def test_the_test_games_are_not_taught(go):
    taught, plain = batches("test", **go, teacher=Toy().save()), batches("test", **go)
    np.testing.assert_equal(taught, plain)


def test_a_student_without_a_pass_or_a_value(go):
    network = {"model_name": "model-12-parallel-384-n-output-bn", "with_ownership": False, "epoch_size": 16}
    assert "value" not in batches(**go | network, teacher=Toy().save())
    with pytest.raises(rl.UsageError, match="need a value head"):
        train(**go | network, teacher="toy.bin.gz", teacher_policy=0)


def test_a_chess_teacher_sees_ratings_that_its_student_does_not(games_dir, chess_run):
    options = {"datasource": "chess", "dataset_dir": games_dir, "data_augmentation": False, **SIZES}
    taught, plain = batches(**options, userank=False, teacher=chess_run, teacher_policy=1), batches(**options)
    assert (taught["s"] != plain["s"]).any()
    for name, expected in opinions(chess_run, plain["s"], plain["mask"]).items():
        np.testing.assert_allclose(taught[name], expected, **CLOSE)


def test_a_game_with_symmetries_learns_its_teachers_moves(capsys):
    write_random_games("connect_four", "games.jsonl", 40)
    as_json(capsys, "index", "games.jsonl", "--game", "connect_four", "--datasource", "four")
    options = {"datasource": "four", **SIZES}
    teacher = train(**options).agent
    with torch.no_grad():
        teacher.bundle.models["policy,value"].policy.bias[1] += 20
    teacher.save("second column.safetensors")
    taught = batches(**options, teacher="second column.safetensors", teacher_policy=1, data_augmentation=True)
    mirrored = taught["symmetry"] == 1
    assert mirrored.any() and not mirrored.all()
    is_open = taught["mask"][np.arange(64), np.where(mirrored, 5, 1)]
    assert (taught["policy"].argmax(1) == np.where(mirrored, 5, 1))[is_open].all()
    train(**options | {"epoch_size": 3200}, teacher="second column.safetensors", data_augmentation=False, out="student")
    assert rl.load_player("student").analyze([3, 3]).action == 1


def test_kept_outputs_are_used_again_and_change_nothing(go, asked):
    options = go | {"teacher": Toy().save(), "epoch_size": 1600, "bfloat16": None}
    first = train(**options, teacher_outputs="kept/outputs.db")
    positions = sum(asked)
    assert 300 < positions < 700  # it has gone through the games more than twice
    second = train(**options, teacher_outputs="kept/outputs.db")
    assert sum(asked) == positions
    train(**options | {"seed": 5, "batchsize": 7, "epoch_size": 70}, teacher_outputs="partly.db")
    for other in (second, train(**options, teacher_outputs="partly.db"), train(**options, nthread=0)):
        assert same_weights(first.agent.bundle, other.agent.bundle)
    asked.clear()
    Toy(seed=1).save()
    train(**options, teacher_outputs="kept/outputs.db")
    assert sum(asked) == positions


@pytest.mark.long
def test_ranks_share_the_file_and_train_as_one_does(go):
    options = go | {"teacher": Toy().save(), "model_name": "katago", "init_from": "toy.bin.gz", "optimizer": "sgd"}
    del options["bfloat16"], options["with_ownership"]
    words = [f"--{name}={value}" for name, value in options.items()]
    done = python(
        "-m", "framework", "train", *words, "--no-bfloat16", "--nGPU=2", "--teacher_outputs=k.db", "--out=two"
    )
    assert done.returncode == 0, done.stderr
    alone = train(**options, bfloat16=False).agent.bundle.state_dict()
    torch.testing.assert_close(rl.load_agent("two/last.safetensors").bundle.state_dict(), alone)


def test_a_compiled_update_learns_the_same(go, graphs):
    options = go | {"teacher": Toy().save(), "model_name": "katago", "init_from": "toy.bin.gz", "epoch_size": 160}
    compiled, eager = (train(**options, compile=on).agent.bundle.state_dict() for on in (True, False))
    assert graphs
    torch.testing.assert_close(compiled, eager, atol=1e-4, rtol=1e-3)


def test_other_and_damaged_files_are_refused(go):
    with closing(sqlite3.connect("mine.db")) as file:
        file.execute("CREATE TABLE outputs (mine)")
    with pytest.raises(rl.UsageError, match="database of another program"):
        train(**go, teacher=Toy().save(), teacher_outputs="mine.db")
    train(**go, teacher="toy.bin.gz", teacher_outputs="kept.db")
    with closing(sqlite3.connect("kept.db")) as file, file:
        file.execute("UPDATE outputs SET output = substr(output, 1, 40)")
    with pytest.raises(rl.UsageError, match=r"cannot use --teacher_outputs kept\.db"):
        train(**go, teacher="toy.bin.gz", teacher_outputs="kept.db")


@pytest.mark.parametrize("flag", [{"teacher_outputs": "kept.db"}, {"teacher_policy": 0.9}, {"teacher_value": 0.5}])
def test_its_flags_need_a_teacher(go, flag):
    with pytest.raises(rl.UsageError, match="needs a --teacher"):
        train(**go, **flag)


def test_a_saved_run_names_no_file_to_write(go):
    train(**go, teacher=Toy().save(), teacher_outputs="kept.db", out="run")
    Path("kept.db").unlink()
    train(config="run")
    train(resume=True, out="run", maxepoch=2)
    assert not Path("kept.db").exists()


def in_a_script(make, *tables, **options):
    opt = rl.parse_options([], **options)
    data = {"forward_model_init": lambda partition: IndexedDataset([f"toy_{partition}"], opt.dataset_dir)}
    data["forward_model_generator"] = lambda dataset, partition: make(dataset, partition, opt)
    return rl.run_rl(rl.Agent(rl.Bundle(*build_policy_model(opt)), opt), [data, *tables], opt)


def test_a_scripts_own_policy_target_is_mixed_in_and_its_subclass_has_the_endings(go):
    class Reading(FMGo):
        def read(self, plan):
            return (batch := super().read(plan)) | {"final": batch["score"]}

    seen, make = [], partial(Reading, action_targets={"policy": lambda record, ply: np.eye(50)[49]})
    in_a_script(make, {"onSample": lambda state: seen.append(state.sample)}, **go, teacher=Toy().save())
    assert 0.5 < seen[0]["policy"][:, 49].min() < 1
    assert (seen[0]["final"] != seen[0]["score"]).all()


def test_data_that_a_teacher_cannot_see_is_refused(go):
    rows = torch.utils.data.TensorDataset(torch.zeros(4, 41, 7, 7), torch.zeros(4, 1, dtype=torch.long))
    with pytest.raises(rl.UsageError, match="needs the positions of FMGo or FMGames, and not a TensorDataset"):
        in_a_script(lambda *_: rows, **go, teacher=Toy().save())


def test_a_teacher_must_play_the_game(go, games_dir, chess_run):
    for teacher, cause in ((chess_run, "does not play go"), ("missing", "no checkpoint at missing")):
        with pytest.raises(rl.UsageError, match=f"--teacher .*{cause}"):
            train(**go, teacher=teacher)
    with pytest.raises(rl.UsageError, match="does not play chess"):
        train(datasource="chess", dataset_dir=games_dir, teacher="builtin", **SIZES)


def test_a_teacher_imports_only_what_the_user_names(go):
    Path("teachers_planes.py").write_text("def planes(position):\n    return position.stones[None]\n")
    train(**go, feature_type="teachers_planes:planes", out="teacher")
    with pytest.raises(rl.UsageError, match="if you trust it, add --teacher_code teachers_planes:planes"):
        train(**go, teacher="teacher")
    train(**go, teacher="teacher", teacher_code=["teachers_planes:planes"], out="student")
    with pytest.raises(rl.UsageError, match="--teacher_code"):
        train(resume=True, out="student", maxepoch=2)
