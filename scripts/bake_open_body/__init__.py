"""Makes the open body from MakeHuman's CC0 assets."""
