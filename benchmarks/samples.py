"""Synthetic labels and scores, in many shapes."""

import numpy as np

WORDS = ("landscape", "portrait", "other")


def codes(
    rows: int, classes: int = 3, shape: str = "", accuracy: float = 0.8
) -> tuple[np.ndarray, np.ndarray]:
    """Truth and predictions. Wrong predictions are spread over all classes."""
    random = np.random.default_rng(0)
    size = -(-rows // 50) if shape == "runs" else rows
    truth, guesses = random.integers(classes, size=(2, size))
    if shape == "dominant":
        truth[random.random(size) < 0.99] = 0
        guesses[random.random(size) < 0.99] = 0
    if shape == "sorted":
        truth.sort()
    predicted = np.where(random.random(size) < accuracy, truth, guesses)
    if shape == "runs":
        return truth.repeat(50)[:rows], predicted.repeat(50)[:rows]
    if shape == "rare last":
        truth[-1] = classes + 40
    if shape == "ids":
        ids = random.integers(2**62, size=classes)
        return ids[truth], ids[predicted]
    if shape == "strided":
        both = np.column_stack((truth, predicted))
        return both[:, 0], both[:, 1]
    return truth, predicted


def scores(rows: int, kind: str = "") -> tuple[np.ndarray, np.ndarray]:
    """Booleans, and probabilities for them."""
    random = np.random.default_rng(0)
    truth = random.random(rows) < 0.4
    values = 1 / (1 + np.exp(random.normal(size=rows) + 0.7 - 1.5 * truth))
    return truth, values.round(2) if kind == "ties" else values.astype(
        "f4" if kind == "float32" else "f8"
    )


def class_scores(rows: int, classes: int = 10) -> tuple[np.ndarray, np.ndarray]:
    """Codes, and a column of probabilities for each class."""
    random = np.random.default_rng(0)
    truth = random.permutation(rows) % classes
    values = random.random((rows, classes)) + 0.01
    values[np.arange(rows), truth] += 0.4
    return truth, values / values.sum(axis=1, keepdims=True)


def weights(rows: int) -> np.ndarray:
    return np.random.default_rng(1).random(rows)
