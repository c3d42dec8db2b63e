"""`moyo export`."""

from dataclasses import dataclass
from typing import Any

from framework.config.flags import REPLACE_HELP, Parser, flag, flags_of
from framework.errors import UsageError
from framework.tasks.games.kind import flags_of_kinds


@dataclass
class ExportOptions:
    """The export."""

    onnx: str | None = flag(None, "the file to write (required)")
    replace: bool = flag(False, REPLACE_HELP)
    mask: bool | None = flag(None, "add an input for the legal actions; by default if the agent was trained with such")
    model_name: str | None = flag(None, "module:function, for a checkpoint of your own network")
    encoder: str | None = flag(None, "module:function, for a checkpoint with your own feature extractor")


def run(argv: list[str]) -> dict[str, Any]:
    parser = Parser(
        flags_of([ExportOptions]) | flags_of_kinds("loading"),
        prog="moyo export",
        description="Export a policy to ONNX.",
    )
    parser.add_checkpoint()
    parser.add_json()
    changes = parser.parse(argv)
    if not changes.get("onnx"):
        raise UsageError("--onnx FILE is required")
    from framework.tasks.export import export_onnx  # these bring in torch, which --help must not wait for
    from framework.tasks.loading import load_agent

    checkpoint, name = changes.pop("checkpoint"), changes.pop("onnx")
    replace = changes.pop("replace", False)
    masked = changes.pop("mask", None)
    agent = load_agent(checkpoint, device="cpu", **changes)
    if masked is not None:
        agent.actor.masked = masked
    return export_onnx(agent, name, replace)
