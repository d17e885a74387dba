"""A namespace as immutable segments: how they are made, stored and followed, and the snapshots that search them."""
