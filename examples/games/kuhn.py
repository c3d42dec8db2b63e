"""A game with hidden cards: Kuhn's poker. Each player has paid a chip, holds one of three cards, and may bet another.

python examples/games/kuhn.py --max_seconds 120 --out runs/kuhn
moyo play runs/kuhn --game examples.games.kuhn:Kuhn
"""

import numpy as np

import framework as rl

CARDS = ["jack", "queen", "king"]
TURNS = ["", "p", "b", "pb"]  # the moves so far, where p passes or folds and b bets or calls
State = tuple[tuple[int, int], str]  # both cards, and the moves


class Kuhn:
    num_actions, hidden = 2, True

    def initial_state(self, random: np.random.Generator) -> State:
        first, second, _ = random.permutation(3).tolist()
        return (first, second), ""

    def to_move(self, state: State) -> int:
        return len(state[1]) % 2

    def legal_actions(self, state: State) -> list[int]:
        return [0, 1]

    def next_state(self, state: State, action: int) -> State:
        return state[0], state[1] + "pb"[action]

    def result(self, state: State) -> int | None:
        """In chips, for player 0."""
        (first, second), moves = state
        showdown = 1 if first > second else -1
        return {"pp": showdown, "bp": 1, "pbp": -1, "bb": 2 * showdown, "pbb": 2 * showdown}.get(moves)

    def observe(self, state: State) -> list[bool]:
        cards, moves = state
        return [cards[self.to_move(state)] == card for card in range(3)] + [moves == turn for turn in TURNS]

    def render(self, state: State, player: int) -> str:
        moves = ", ".join({"p": "pass", "b": "bet"}[move] for move in state[1])
        return f"You hold the {CARDS[state[0][player]]}. So far: {moves or 'nothing'}."

    def action_name(self, state: State, action: int) -> str:
        return ("pass", "bet")[action]


if __name__ == "__main__":
    game, opt = Kuhn(), rl.parse_options(optim="ppo")
    state = rl.run_rl(rl.make_agent(game, opt), {"forward_model_generator": lambda context, partition: game}, opt)
    player = rl.load_player(state.saved_filename, game=game)
    for card, name in enumerate(CARDS):
        found = player.analyze(state=((card, (card + 1) % 3), ""))
        print(f"With the {name}, it opens with a bet in {found.policy[1]:.0%}.")
