"""Whether a challenger replaces the champion. `gate.py` has the steps in their order."""
