"""Augmentation: random changes to a row that keep its label. Each is a function of the rows and a random stream."""
