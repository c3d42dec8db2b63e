"""Makes a trained checkpoint the network that ships as `builtin`. docs/playing.md has the command that trains it.

python scripts/ship_builtin.py runs/builtin/last.safetensors
"""

import argparse

from framework.agent import EXPORTED
from framework.io import checkpoints
from framework.io.run_folder import SHIPPED

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkpoint")
    parts = checkpoints.load(parser.parse_args().checkpoint, *EXPORTED)
    # These were of the machine that trained it.
    parts["options"] |= {"out": None, "dataset_dir": "dataset", "nGPU": 1, "init_from": None, "teacher": None}
    checkpoints.save(SHIPPED["builtin"], parts)
    print(f"{SHIPPED['builtin']}: {SHIPPED['builtin'].stat().st_size:,} bytes")
