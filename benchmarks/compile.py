"""Times `skyiac compile`, with GCP enabled so that it searches the whole rate card, beside `skyiac validate`.

./dev python -m benchmarks.compile
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.validate import medians
from tests.support.files import write_files

TASKS = {
    "default": "run: python train.py\n",
    "gpu": "resources: {accelerators: 'H100:8'}\nrun: python train.py\n",
    "any-24gb-gpu": "resources: {accelerators: 24GB+, use_spot: true}\nrun: python train.py\n",
}
CREDENTIALS = {".config/gcloud/application_default_credentials.json": '{"type": "x", "project_id": "p"}'}


def main():
    skyiac = Path(sys.executable).with_name("skyiac")
    with tempfile.TemporaryDirectory() as folder:
        home = write_files(Path(folder), CREDENTIALS | {f"{name}.yaml": text for name, text in TASKS.items()})
        for name in TASKS:
            costs = medians({verb: ([skyiac, verb, f"{name}.yaml"], 0) for verb in ("validate", "compile")}, home)
            ratio = costs["compile"].cpu / costs["validate"].cpu
            print(f"{name}: validate {costs['validate']}; compile {costs['compile']}; {ratio:.2f} times the CPU")


if __name__ == "__main__":
    main()
