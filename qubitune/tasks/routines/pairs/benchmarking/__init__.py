"""Interleaved randomized benchmarking of a coupling's gate, of either kind."""
