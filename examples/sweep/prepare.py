"""Writes noisy points of the line y = 3x."""

import json
import random
from pathlib import Path

noise = random.Random(0)
points = [(step / 100, 3 * step / 100 + noise.gauss(0, 0.1)) for step in range(100)]
Path("points.json").write_text(json.dumps(points))
Path("results").mkdir(exist_ok=True)
print(f"prepared {len(points)} points")
