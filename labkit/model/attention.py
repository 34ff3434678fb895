"""What does attention compute? The equation in NumPy, with nothing added for speed."""

import numpy as np


def softmax(scores: np.ndarray) -> np.ndarray:
    # Subtracting the maximum changes no weight and keeps exp() from overflowing.
    exps = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return exps / exps.sum(axis=-1, keepdims=True)


def attention(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Causal attention: the mix of values and the weights behind it. The queries are the newest tokens."""
    new, total = q.shape[-2], k.shape[-2]
    scores = q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])  # [..., new, total]
    visible = np.tri(new, total, total - new, dtype=bool)
    weights = softmax(np.where(visible, scores, -np.inf))
    return weights @ v, weights
