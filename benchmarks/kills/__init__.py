"""The three kinds of round of the crash benchmark, `benchmarks.chaos`."""
