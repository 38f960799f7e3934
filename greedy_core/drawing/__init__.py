"""Charts, grids of images and tables: what tasks and modalities show themselves with."""
