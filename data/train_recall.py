"""Remake recall.npz: `python data/train_recall.py`."""

from pathlib import Path

import numpy as np

from labkit.course import training

if __name__ == "__main__":
    weights = training.untrained()
    list(training.train(weights))
    print(f"accuracy {training.accuracy(training.decoder(weights)):.1%}")
    np.savez(
        Path(__file__).with_name("recall.npz"), **{name: w.detach().numpy() for name, w in weights.items()}
    )
