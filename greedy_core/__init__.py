"""The method, on tensors and local files. Imports are relative: registered models carry a renamed copy."""
