# A frozen convolutional RBM under a linear head, which also learns from disturbed copies and from its guesses.
name: mnist-convolutional-1000-labels
data:
  root: data/mnist
  train: train-images-idx3-ubyte.gz
  labels: train-labels-idx1-ubyte.gz
  test: t10k-images-idx3-ubyte.gz
  test_labels: t10k-labels-idx1-ubyte.gz
  label_budget: 1000
layers:
  - {kind: rbm, units: 96, patch: 7, pool: 4, pooling: probabilistic, epochs: 2}
finetune: {kind: linear}
