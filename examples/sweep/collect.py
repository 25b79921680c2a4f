"""Prints the run with the lowest loss."""

from pathlib import Path

losses = {path.stem: float(path.read_text()) for path in Path("results").glob("*.txt")}
print(f"the best of {len(losses)} runs is {min(losses, key=losses.get)}")
