"""What compiled code is built from: jit, SIMD, look-ups and top k. It knows nothing of memories."""
