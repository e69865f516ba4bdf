"""The data that benchmarks run on: generated, or public tables from a folder of Parquet files."""

from pathlib import Path

import numpy as np
import pandas as pd

# Each file's target, and the columns that are identifiers, split flags or leaks.
REAL = {
    "adult": ("income", ["test"]),
    "ames": ("SalePrice", ["Order", "PID"]),
    "california_housing": ("median_house_value", []),
    "concrete": ("strength", []),
    "energy": ("heating_load", []),
    "flchain": ("futime", ["chapter"]),
    "fremtpl2freq": ("ClaimNb", ["IDpol"]),
    "kin8nm": ("y", []),
    "letter": ("lettr", []),
    "mammography": ("class", []),
    "power": ("PE", []),
    "protein": ("RMSD", []),
    "spam": ("spam", ["test"]),
    "wine_white": ("quality", []),
}
_CLASSES = ("adult", "letter", "mammography", "spam")


def real_frame(folder, name):
    """A table with its text as pandas categories, and its target. Classes are numbered from 0."""
    target, dropped = REAL[name]
    frame = pd.read_parquet(Path(folder) / f"{name}.parquet").drop(columns=dropped)
    y = frame.pop(target).to_numpy()
    text = [column for column in frame if not pd.api.types.is_numeric_dtype(frame[column])]
    y = np.unique(y, return_inverse=True)[1] if name in _CLASSES else y
    return frame.astype(dict.fromkeys(text, "category")), y.astype(float)


def as_numbers(frame):
    """A float array, with categories as their codes."""
    return np.column_stack(
        [column.cat.codes if column.dtype == "category" else column for _, column in frame.items()]
    ).astype(float)


def real_array(folder, name):
    frame, y = real_frame(folder, name)
    return as_numbers(frame), y


def split(n_rows, seed, most=None):
    """Shuffled row indices for training, validation and testing: 60%, 20% and 20% of at most `most`."""
    rows = np.random.default_rng(seed).permutation(n_rows)[:most]
    return np.split(rows, [len(rows) * 3 // 5, len(rows) * 4 // 5])


def synthetic(n_rows, n_columns=28, seed=0):
    """Normal float32 columns, and a noisy signal with interactions and a linear part."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns), dtype=np.float32)
    signal = np.tanh(X[:, 0] * X[:, 1]) + np.cos(2 * X[:, 2]) + (X[:, 3] > 0.5) * X[:, 4]
    signal += X[:, 5:17] @ np.linspace(0.5, 0.1, 12, dtype=np.float32)[: n_columns - 5]
    return X, signal + 0.8 * rng.standard_normal(n_rows)


def mostly_zeros(n_rows, n_columns, share, seed=0):
    """Small counts in `share` of the cells, and a noisy signal of them all."""
    rng = np.random.default_rng(seed)
    X = np.zeros((n_rows, n_columns), np.float32)
    cells = rng.integers(X.size, size=int(share * X.size))
    X.flat[cells] = 1 + rng.poisson(3, len(cells))
    signal = X @ (rng.standard_normal(n_columns) / (1 + np.arange(n_columns)) ** 0.5)
    return X, 2 * (signal - signal.mean()) / signal.std() + 0.8 * rng.standard_normal(n_rows)
