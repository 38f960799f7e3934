"""Sound, as whole clips or frame by frame."""
