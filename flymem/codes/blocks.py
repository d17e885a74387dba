"""Codes laid out for the scan in one buffer: heads in blocks of the shape (byte, 64 codes), then tails."""

import numpy as np

from flymem.arrays import Bytes, Ids

_SPARE_BYTES = 8  # The scan reads the last tail as whole words.


def size_in_blocks(count: int, code_bytes: int) -> int:
    return -(-count // 64) * 64 * code_bytes + _SPARE_BYTES


def heads_and_tails(buffer: Bytes, count: int, head_bytes: int, code_bytes: int) -> tuple[Bytes, Bytes]:
    blocks = -(-count // 64)
    heads, tails = (
        buffer[: 64 * blocks * head_bytes],
        buffer[64 * blocks * head_bytes : 64 * blocks * code_bytes],
    )
    return heads.reshape(blocks, head_bytes, 64), tails.reshape(64 * blocks, code_bytes - head_bytes)


def write_blocks(buffer: Bytes, codes: Bytes, head_bytes: int) -> None:
    heads, tails = heads_and_tails(buffer, len(codes), head_bytes, codes.shape[1])
    whole, rest = divmod(len(codes), 64)
    heads[:whole] = codes[: 64 * whole, :head_bytes].reshape(whole, 64, head_bytes).transpose(0, 2, 1)
    heads[whole:, :, :rest] = codes[64 * whole :, :head_bytes].T
    tails[: len(codes)] = codes[:, head_bytes:]


def from_blocks(buffer: Bytes, count: int, head_bytes: int, code_bytes: int) -> Bytes:
    heads, tails = heads_and_tails(buffer, count, head_bytes, code_bytes)
    codes = np.empty((len(heads), 64, code_bytes), np.uint8)
    codes[:, :, :head_bytes] = heads.transpose(0, 2, 1)
    codes[:, :, head_bytes:] = tails.reshape(len(heads), 64, code_bytes - head_bytes)
    return codes.reshape(len(tails), code_bytes)[:count]


def addresses_of(heads: Bytes, tails: Bytes) -> Ids:
    """For each block, where its heads and its tails start."""
    steps = 64 * heads.shape[1], 64 * tails.shape[1]
    addresses: Ids = np.arange(len(heads))[:, None] * steps + (heads.ctypes.data, tails.ctypes.data)
    return addresses
