"""Teaches a two-layer network to tell three spirals apart. Run again, it goes on from its checkpoint."""

import argparse
import signal
import sys
from pathlib import Path

import numpy as np

CLASSES, HIDDEN, LEARNING_RATE, MOMENTUM = 3, 64, 0.5, 0.9


def spirals(rng, count):
    labels = rng.integers(CLASSES, size=count)
    radius = rng.uniform(0.05, 1, count)
    angle = 2 * np.pi * labels / CLASSES + 4 * radius + rng.normal(0, 0.2, count)
    return np.stack([radius * np.sin(angle), radius * np.cos(angle)], axis=1), labels


def read(folder, name):
    return tuple(np.load(folder / f"{name}.npz").values())


def forward(weights, points):
    hidden = np.maximum(0, points @ weights["w1"] + weights["b1"])
    scores = hidden @ weights["w2"] + weights["b2"]
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return hidden, odds / odds.sum(axis=1, keepdims=True)


def accuracy_of(weights, points, labels):
    return (forward(weights, points)[1].argmax(axis=1) == labels).mean()


def gradients(weights, points, labels):
    hidden, probabilities = forward(weights, points)
    d_scores = (probabilities - np.eye(CLASSES)[labels]) / len(points)
    d_hidden = d_scores @ weights["w2"].T * (hidden > 0)
    return {"w1": points.T @ d_hidden, "b1": d_hidden.sum(0), "w2": hidden.T @ d_scores, "b2": d_scores.sum(0)}


def load(checkpoint, rng):
    if checkpoint.exists():
        weights = dict(np.load(checkpoint))
        return int(weights.pop("epoch")), weights
    shapes = {"w1": (2, HIDDEN), "b1": HIDDEN, "w2": (HIDDEN, CLASSES), "b2": CLASSES}
    return 0, {name: rng.normal(0, 0.1, shape) for name, shape in shapes.items()}


def save(checkpoint, epoch, weights):
    """Under another name first, so that a preemption cannot leave half a checkpoint."""
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    np.savez(partial := checkpoint.with_suffix(".partial.npz"), epoch=epoch, **weights)
    partial.replace(checkpoint)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, required=True)
    parser.add_argument("--checkpoint", type=Path, required=True)
    parser.add_argument("--data", type=Path, help="what prepare.py wrote; by default the data is made up here")
    options = parser.parse_args()

    rng = np.random.default_rng(0)
    if options.data:
        training, test = read(options.data, "training"), read(options.data, "test")
    else:
        training, test = spirals(rng, 1500), spirals(rng, 500)
    done, weights = load(options.checkpoint, rng)
    velocity = dict.fromkeys(weights, 0.0)
    # A cancellation, a preemption or a time limit sends SIGTERM. The handler only notes it, so no step is cut in half.
    signals = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    for epoch in range(done + 1, options.epochs + 1):
        for name, gradient in gradients(weights, *training).items():
            velocity[name] = MOMENTUM * velocity[name] - LEARNING_RATE * gradient
            weights[name] += velocity[name]
        if epoch % 50 == 0 or epoch == options.epochs:
            print(f"epoch {epoch}: test accuracy {accuracy_of(weights, *test):.1%}")
            save(options.checkpoint, epoch, weights)
        if signals:
            save(options.checkpoint, epoch, weights)
            sys.exit(f"stopped after epoch {epoch}, which is saved")
    print(f"checkpoint: {options.checkpoint}")


if __name__ == "__main__":
    main()
