"""Data sets, benchmarks and context export."""
