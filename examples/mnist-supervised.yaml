# Bengio et al.'s greedy supervised pretraining: each layer trains under a temporary head.
name: mnist-supervised
data:
  root: data/mnist
  train: train-images-idx3-ubyte.gz
  labels: train-labels-idx1-ubyte.gz
  test: t10k-images-idx3-ubyte.gz
  test_labels: t10k-labels-idx1-ubyte.gz
layers:
  - {kind: supervised, units: 500, epochs: 4}
  - {kind: supervised, units: 500, epochs: 2}
  - {kind: supervised, units: 500, epochs: 2}
finetune: {kind: backprop, epochs: 12, batch_size: 200, validation_fraction: 0}
