"""A game with chance: Pig. Roll as often as you dare, since a 1 loses the points of your turn. The first to 100 wins.

python examples/games/pig.py --max_seconds 600 --out runs/pig
moyo play runs/pig --game examples.games.pig:Pig
"""

import numpy as np

import framework as rl

ROLL, HOLD = 0, 1
State = tuple[int, int, int, int]  # the mover, the mover's points, the other's, and those of this turn


class Pig:
    num_actions, goal = 2, 100

    def initial_state(self) -> State:
        return 0, 0, 0, 0

    def to_move(self, state: State) -> int:
        return state[0]

    def legal_actions(self, state: State) -> list[int]:
        return [ROLL, HOLD] if state[3] else [ROLL]

    def next_state(self, state: State, action: int, random: np.random.Generator) -> State:
        mover, ours, theirs, turn = state
        if action == HOLD:
            return 1 - mover, theirs, ours + turn, 0
        die = int(random.integers(1, 7))
        return (1 - mover, theirs, ours, 0) if die == 1 else (mover, ours, theirs, turn + die)

    def result(self, state: State) -> int | None:
        mover, ours, _, turn = state
        return 1 - 2 * mover if ours + turn >= self.goal else None

    def observe(self, state: State) -> np.ndarray:
        return np.array(state[1:]) / self.goal

    def render(self, state: State) -> str:
        return "Player {} has {} points against {}, and {} in this turn.".format(state[0] + 1, *state[1:])

    def action_name(self, state: State, action: int) -> str:
        return ("roll", "hold")[action]


if __name__ == "__main__":
    game, opt = Pig(), rl.parse_options(optim="alphazero")
    state = rl.run_rl(rl.make_agent(game, opt), {"forward_model_generator": lambda context, partition: game}, opt)
    player = rl.load_player(state.saved_filename, game=game)
    holds = [turn for turn in range(2, 100) if player.analyze(state=(0, 0, 0, turn)).action == HOLD]
    print(f"In its first turn, it holds at {min(holds, default=100)} points.")
