"""Estimates pi from random points."""

import random
import sys

samples = int(sys.argv[1])
inside = sum(random.random() ** 2 + random.random() ** 2 <= 1 for _ in range(samples))
print(f"pi is about {4 * inside / samples:.3f}, from {samples} samples")
