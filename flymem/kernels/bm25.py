"""BM25 by Lucene's formula: the sum over the query's terms of

ln(1 + (N - df + 0.5) / (df + 0.5)) * tf / (tf + K1 * (1 - B + B * length / mean length)).
"""

import numpy as np

from flymem.kernels.jit import inlined

K1 = 1.2
B = 0.75
MOST_TIMES = 255  # Past this, a term's count barely moves the score.


@inlined
def inverse_frequency(frequency: int, live: int) -> np.float32:
    return np.float32(np.log(1 + (live - frequency + 0.5) / (frequency + 0.5)))


@inlined
def length_weight(mean_length: float) -> np.float32:
    return np.float32(K1 * B / mean_length)


@inlined
def gain(weight: float | np.float32, times: int, length: np.float32, per_length: np.float32) -> np.float32:
    """What a term adds to a text that holds it so many times. `per_length` is from `length_weight`."""
    count = np.float32(min(times, MOST_TIMES))
    return np.float32(weight * count / (count + (np.float32(K1 * (1 - B)) + per_length * length)))
