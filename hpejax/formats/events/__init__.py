"""Event recordings: cameras' own files, and tables of events."""
