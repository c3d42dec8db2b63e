"""Against the real libraries, which keep to local files."""

import json
from pathlib import Path

import pytest

from framework.io import trackers
from tests.helpers import ENV, lines, python, run_signs

READ_MLFLOW = """
import json, mlflow
(run,) = mlflow.search_runs(experiment_names=["moyo"], output_format="list")
history = mlflow.MlflowClient().get_metric_history(run.info.run_id, "test/accuracy")
print(json.dumps([run.info.status, run.data.params["batchsize"], [[each.step, each.value] for each in history]]))
"""


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    quiet = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    folders = {f"WANDB_{name}_DIR": str(tmp_path / name) for name in ("CACHE", "CONFIG", "DATA")}
    for name, value in (ENV | quiet | folders | {"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/runs.db"}).items():
        monkeypatch.setenv(name, value)


@pytest.mark.slow
def test_mlflow_gets_one_run_with_all_that_it_missed_while_it_failed(monkeypatch, capsys):
    with monkeypatch.context() as broken:
        broken.setenv("MLFLOW_TRACKING_URI", "nonsense://")
        assert run_signs(tracker="mlflow", out="run").epoch == 2
    assert "mlflow did not get all metrics" in capsys.readouterr().err
    for maxepoch in (3, 4):
        run_signs(out="run", resume=True, maxepoch=maxepoch)
    done = python("-c", READ_MLFLOW)
    expected = [[line["samples"], line["test"]["accuracy"]] for line in lines("run")]
    assert json.loads(done.stdout or "null") == ["FINISHED", "8", expected], done.stderr


def test_wandb_continues_one_run():
    run_signs(tracker="wandb", out="run")
    run_signs(out="run", resume=True, maxepoch=3)
    first, second = sorted(Path("run/wandb").glob("offline-run-*/*.wandb"))
    assert first.name == second.name == f"run-{json.loads(Path('run/tracker.json').read_text())['wandb']['id']}.wandb"
    logged = [
        [repr(line["train"]["policy"]).encode() in file.read_bytes() for line in lines("run")]
        for file in (first, second)
    ]
    assert logged == [[True, True, False], [False, False, True]]
    assert b"batchsize" in first.read_bytes()


def test_a_tracker_that_hangs_is_left_behind(monkeypatch, capsys):
    Path("wandb.py").write_text("import time; time.sleep(600)")
    monkeypatch.setattr(trackers, "LAST_SECONDS", 0.5)
    assert run_signs(tracker="wandb").epoch == 2
    assert "did not get all metrics" in capsys.readouterr().err
