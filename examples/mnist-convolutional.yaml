# A frozen convolutional RBM under a head. The head is one hidden layer and a linear one, where the paper has an SVM.
name: mnist-convolutional
data:
  root: data/mnist
  train: train-images-idx3-ubyte.gz
  labels: train-labels-idx1-ubyte.gz
  test: t10k-images-idx3-ubyte.gz
  test_labels: t10k-labels-idx1-ubyte.gz
layers:
  - {kind: rbm, units: 96, patch: 7, pool: 4, pooling: probabilistic, epochs: 2}
  - {kind: supervised, units: 2048, activation: relu, dropout: 0.7, epochs: 20, learning_rate: 0.001}
finetune: {kind: linear}
