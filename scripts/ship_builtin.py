r"""Makes a trained checkpoint the network that ships as `builtin`.

These commands made it, in three hours of two cores. The first ran under Moyo 0.2.0.

moyo train --datasource kgs --model_name resnet-8x64-sym --nGPU 2 --device cpu --batchsize 128 --alpha 0.005 \
    --weight_decay 0.04 --max_seconds 6900 --out runs/first
moyo train --datasource kgs --init_from b10c128.bin.gz --max_seconds 600 --out runs/teacher
moyo train --datasource kgs --init_from runs/first/last.safetensors --userank --with_rank_gap \
    --teacher runs/teacher/last.safetensors --teacher_policy 0.7 --value_weight 0.75 --ownership_weight 3 \
    --nGPU 2 --device cpu --batchsize 64 --alpha 0.001 --weight_decay 0.04 --max_seconds 3500 \
    --epoch_size 64000 --epoch_size_test 3200 --out runs/builtin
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
