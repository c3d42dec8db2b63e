"""The time and the peak memory of `moyo index` on logs of one and of ten million rows. Needs the extra `logs`.

python benchmarks/log_index.py [--rows 1000000] [--format csv|parquet]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

WRITE = """
import duckdb, sys
cells = ", ".join(f"round(random(), 5) AS {name}" for name in ("s0", "s1", "s2", "s3", "power", "euros"))
duckdb.sql(f"COPY (SELECT range // 96 AS day, {cells} FROM range({sys.argv[1]})) TO '{sys.argv[2]}'")
"""
COLUMNS = "--datasource log --episode_column day --action_columns power --reward_column euros"


def measure(rows: int, name: str) -> tuple[float, float]:
    """Seconds and megabytes. This process stays small, since a child starts with its parent's peak."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-c", WRITE, str(rows), name], cwd=folder, check=True, capture_output=True)
        began, command = time.perf_counter(), [sys.executable, "-m", "framework", "index", name, *COLUMNS.split()]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("indexing has failed")
        return time.perf_counter() - began, usage.ru_maxrss / 1000


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
    args = parser.parse_args()
    for rows in (args.rows, 10 * args.rows):
        print("{:,} rows: {:.1f} s, {:.0f} MB".format(rows, *measure(rows, f"log.{args.format}")), flush=True)
