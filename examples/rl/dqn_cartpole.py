"""DQN on CartPole. The best checkpoint is then replayed into episodes.csv, in the run folder."""

import gymnasium as gym

import framework as rl

opt = rl.parse_options(env="CartPole-v1", optim="dqn", stop_at=475)
agent = rl.make_agent(opt.env, opt)
callbacks = {"forward_model_generator": lambda context, partition: gym.make(opt.env, **opt.env_kwargs)}
out = rl.run_rl(agent, callbacks, opt).out

replay = rl.parse_options([], skip_training=True, out=out, episodes=5, csv=out / "episodes.csv")
rl.run_rl(rl.make_agent(replay.env, replay), callbacks, replay)
print(f"Wrote {replay.csv}")
