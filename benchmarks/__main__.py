"""Every benchmark of time and memory, one after another: python -m benchmarks"""

import subprocess
import sys
from tempfile import TemporaryDirectory

with TemporaryDirectory() as folder:
    commands = [
        ["-m", "benchmarks.speed"],
        ["benchmarks/evaluation.py"],
        ["-m", "benchmarks.dataset_loading", folder],
        ["-m", "benchmarks.scale"],
    ]
    statuses = []
    for command in commands:
        print(f"\n# python {' '.join(command)}\n", flush=True)
        statuses.append(subprocess.call([sys.executable, *command]))
sys.exit(any(statuses))
