"""What a checkpoint or a run holds. Nothing here builds a model, so no code of the user's is needed."""

from pathlib import Path
from typing import Any

import torch

from framework.config.stored import ORIGIN, values_of
from framework.io import checkpoints
from framework.io.run_folder import BEST, LAST, METRICS, read_metrics, read_options, seed_folders
from framework.tasks.registry import stored_task


def _job(options: dict[str, Any]) -> dict[str, Any]:
    if "source" in options[ORIGIN]:  # another program has trained it
        return {"name": options[ORIGIN]["source"], "options": values_of(options)}
    source = stored_task(options).source
    return {"optim": options["optim"], source: options.get(source), "options": values_of(options)}


def _brief(blueprint: dict[str, Any]) -> dict[str, Any]:
    """Without a list of all layers."""
    return {name: value for name, value in blueprint.items() if name != "layout"}


def describe_checkpoint(path: Path) -> dict[str, Any]:
    saved = checkpoints.load(path, "options", "models", optional=["score", "selection"])
    models = {
        key: {
            "network": _brief(model["blueprint"]) if model["blueprint"] else "your own",
            "weights": sum(part.numel() for part in model["weights"].values() if isinstance(part, torch.Tensor)),
        }
        for key, model in saved["models"].items()
    }
    chosen = {name: saved[name] for name in ("score", "selection") if saved.get(name)}
    return {"kind": "checkpoint", "path": str(path), **_job(saved["options"]), "models": models, **chosen}


def describe_run(folder: Path) -> dict[str, Any]:
    found = {"kind": "run", "path": str(folder), **_job(read_options(folder))}
    if seeds := seed_folders(folder):
        return found | {"runs": [str(each) for each in seeds]}
    lines = [line for _, line in read_metrics(folder) if line] if (folder / METRICS).exists() else []
    found |= {key: lines[-1][key] for key in ("epoch", "step", "samples", "seconds", "train", "test") if lines}
    found["checkpoints"] = [path.name for path in sorted(folder.glob("*.safetensors"))]
    for name in [name for name in (BEST, LAST) if name in found["checkpoints"]][:1]:
        described = describe_checkpoint(folder / name)
        found |= {key: described[key] for key in ("models", "score") if key in described}
    return found
