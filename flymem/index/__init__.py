"""A namespace as immutable segments: making, storing and following them, and snapshots to search."""
