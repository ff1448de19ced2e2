"""Files of 3D motion and of tracks."""
