"""`greedy compare`: whether pretraining helps. `compare.py` has the steps in their order."""
