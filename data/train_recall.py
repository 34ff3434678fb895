"""Remake recall.safetensors: `python data/train_recall.py`."""

from pathlib import Path

from safetensors.torch import save_file
from tqdm import tqdm

from labkit.model import recall

if __name__ == "__main__":
    weights = recall.untrained()
    losses = list(tqdm(recall.train(weights), total=recall.STEPS))
    print(f"loss {losses[-1]:.3f}, accuracy {recall.accuracy(recall.decoder(weights)):.1%}")
    save_file(weights, Path(__file__).with_name("recall.safetensors"))
