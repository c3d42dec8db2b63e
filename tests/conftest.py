import shutil
import signal

import pytest
import torch
from hypothesis import settings

import framework as rl
from forward_models.records.index import index_games
from forward_models.records.move_lists import MoveLists
from framework.capture import backends
from framework.capture.program import interpreted
from tests import toy_chess
from tests.go_reference import index_go, random_game, to_sgf
from tests.toy_katago import Toy

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")
torch.set_num_threads(1)  # the tests' networks are tiny
# A shell ignores these for a job in the background, or under nohup.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    monkeypatch.setattr("framework.io.outputs.receipts_folder", lambda: tmp_path.with_name(f"{tmp_path.name}-cache"))


@pytest.fixture
def graphs(monkeypatch):
    """Those that --compile makes. They are run operator by operator, which spares the compiler's minute."""
    made = []
    monkeypatch.setattr(backends, "for_cpu", lambda graph, *_: made.append(graph) or interpreted(graph))
    monkeypatch.setattr("framework.engine.compiling.missing_for_compile", lambda device: None)
    return made


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="session")
def games_dir(tmp_path_factory):
    """It has the data sets `toy`, of 30 random games of Go on 7 lines, and `chess`, of 40, and a KataGo network."""
    folder = tmp_path_factory.mktemp("games")
    headers = [f"BR[3d]WR[7d]KM[6.5]RE[{result}]" for result in ("B+R", "W+0.5", "?")]
    games = (to_sgf(7, *random_game(seed, 7, 30), headers[seed % 3]) for seed in range(30))
    (folder / "all.sgf").write_text("".join(games))
    index_go([folder / "all.sgf"], "toy", folder, size=7, test_fraction=0.3)
    (folder / "all.pgn").write_text("".join(map(toy_chess.rated_game, range(40))))
    index_games([folder / "all.pgn"], "chess", folder, MoveLists("chess"), test_fraction=0.3)
    Toy(15).save(folder / "toy.bin.gz")
    return folder


@pytest.fixture(scope="session")
def chess_run(games_dir, tmp_path_factory):
    """The folder of a barely trained network for chess."""
    out = tmp_path_factory.mktemp("chess")
    sizes = {"model_name": "resnet-1x16", "batchsize": 32, "epoch_size": 640, "maxepoch": 1, "device": "cpu"}
    return str(rl.train(rl.parse_options([], datasource="chess", dataset_dir=games_dir, out=out, **sizes)).out)


@pytest.fixture(scope="session")
def go_run(games_dir, tmp_path_factory):
    """The folder of a barely trained network for 7 lines, with rank planes and a value head."""
    data = {"datasource": "toy", "dataset_dir": games_dir, "userank": True, "with_value": True, "nstep": 2}
    sizes = {"model_name": "resnet-1x8", "epoch_size": 640, "epoch_size_test": 16, "maxepoch": 1}
    out = tmp_path_factory.mktemp("go_run")
    rl.train(rl.parse_options([], recipe="small", device="cpu", out=out, **data, **sizes))
    return str(out)


@pytest.fixture
def go_flags(games_dir):
    """Flags for a Go run of a fraction of a second."""
    sizes = "--model_name resnet-1x8 --batchsize 16 --epoch_size 64 --epoch_size_test 40 --maxepoch 2 --device cpu"
    return ["--recipe", "small", "--datasource", "toy", "--dataset_dir", str(games_dir), *sizes.split()]
