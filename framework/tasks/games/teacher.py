"""Opens the network of --teacher."""

from bundles.precision import has_bfloat16
from forward_models.user_code import may_be_same_game, names_code
from framework.agent import Agent
from framework.config.flags import Trait, flags_with
from framework.config.games import TeacherOptions
from framework.config.options import Options, view
from framework.config.run import DeviceOptions
from framework.errors import UsageError
from framework.io import checkpoints
from framework.io.run_folder import checkpoint_digest
from framework.streams.teacher import Teacher
from framework.tasks.games.loading import open_player
from framework.tasks.registry import stored_task
from framework.tasks.task import task_of

AT_ONCE_ON_A_CPU, AT_ONCE_ELSEWHERE = 16, 256


def _trusted_code(name: str, opt: Options) -> dict[str, str]:
    """The teacher's flags that name code. Like any checkpoint, it imports only what the user has named."""
    saved = checkpoints.load(name, "options")["options"]
    task, found = stored_task(saved), {}
    played, held = saved.get("game"), opt.game
    is_another = played is not None and not may_be_same_game(played, held)
    if task.options_class is not task_of(opt).options_class or is_another:
        raise UsageError(f"it does not play {held}")
    for flag in flags_with(task.flags(saved["optim"]), Trait.CODE):
        if flag != "game" and names_code(flag, value := saved.get(flag)):
            if value not in (getattr(opt, flag, None), *view(opt, TeacherOptions).teacher_code):
                raise UsageError(f"it cannot import code by itself: if you trust it, add --teacher_code {value}")
            found[flag] = value
    return found


def open_teacher(name: str, agent: Agent) -> Teacher:
    opt, device = agent.opt, agent.device
    try:
        given = _trusted_code(name, opt) | {"device": str(device)}
        player = open_player(name, given, opt.game)
        game = player.game_of_records(opt)
    except UsageError as error:
        raise UsageError(f"--teacher {name}: {error}") from None
    bfloat16 = view(opt, DeviceOptions).bfloat16
    bfloat16 = has_bfloat16(device) if bfloat16 is None else bfloat16
    network = player.network(game, bfloat16)
    heads = [head for head in ("value", *player.extras) if head in player.agent.bundle]
    with network.evaluating(1, *(head for head in heads if head != "value")) as evaluate:
        _, *outputs = evaluate(game.look(game.initial(1)).obs)
    shapes = {head: output.shape[1:] for head, output in zip(heads, outputs[not player.has_value :], strict=True)}
    at_once = AT_ONCE_ON_A_CPU if device.type == "cpu" else AT_ONCE_ELSEWHERE
    if view(opt, TeacherOptions).teacher_every > 1:  # so few questions would not fill that many
        at_once //= 2
    return Teacher(network, player.agent.opt, shapes, checkpoint_digest(name), f"{device.type} {bfloat16}", at_once)
