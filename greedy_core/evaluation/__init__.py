"""How good a model is, and whether pretraining made it so."""
