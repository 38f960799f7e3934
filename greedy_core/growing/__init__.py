"""Choosing a stack greedily too: try a few layers, keep the best, and go on only while depth helps."""
