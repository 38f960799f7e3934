"""The largest input that is accepted."""

COLUMNS = 10_000  # of a table
FEATURES = 200_000  # of an array, an image, or a table once encoded
CLASSES = 1_000
CELL_CHARACTERS = 100_000
LINE_BYTES = 2_000_000
IMAGE_PIXELS = 64_000_000  # of a file
IMAGE_SIDE = 256  # after resizing
