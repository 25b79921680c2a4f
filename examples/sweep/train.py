"""Fits the line's slope. With the learning rate 0.1 it fails once, as a job does whose download times out."""

import json
import os
import random
import sys
from pathlib import Path

rate, seed = os.environ["LR"], os.environ["SEED"]
failed_before = Path(f"failed-{seed}")
if rate == "0.1" and not failed_before.exists():
    failed_before.touch()
    sys.exit("the download timed out")

points = json.loads(Path("points.json").read_text())
slope = 0.0
for x, y in random.Random(seed).sample(points, 50):
    slope -= float(rate) * 2 * x * (slope * x - y)
loss = sum((slope * x - y) ** 2 for x, y in points) / len(points)
Path(f"results/lr={rate},seed={seed}.txt").write_text(f"{loss}\n")
print(f"slope {slope:.2f}, loss {loss:.4f}")
