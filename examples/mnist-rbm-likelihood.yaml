# One RBM with 500 units on binarised MNIST. After `greedy run`, `greedy evaluate --likelihood` gives its likelihood.
name: mnist-rbm-likelihood
data:
  root: data/mnist
  train: train-images-idx3-ubyte.gz
  test: t10k-images-idx3-ubyte.gz
layers:
  - {kind: rbm, units: 500, epochs: 60, binarize: true, persistent: true, gibbs_steps: 8, centring: true,
     optimizer: sgd, learning_rate: 0.2, momentum: 0, weight_decay: 0.00004}
