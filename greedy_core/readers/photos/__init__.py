"""Photos, from image files or from pixels in memory."""
