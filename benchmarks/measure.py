"""Runs a `moyo` command and adds its wall time and peak memory to its JSON result.

python benchmarks/measure.py train --actor policy --sampling replay
"""

import json
import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    began = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-m", "framework", *sys.argv[1:], "--json"])
    seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps({**json.loads(output), "wall_seconds": round(seconds, 1), "peak_megabytes": round(peak / 1e6)}))
