"""The watch's policy: pure functions of the spec, the stored values, its memory and the time."""
