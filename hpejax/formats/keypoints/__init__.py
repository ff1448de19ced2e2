"""Readers for the files that 2D pose detectors write. `reading.read_keypoints` takes any of them."""
