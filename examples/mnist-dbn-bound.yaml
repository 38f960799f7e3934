# A second RBM on the one of mnist-rbm-likelihood.yaml. It starts as the transpose of the first, where the variational
# bound equals the first's likelihood. After `greedy run`, `greedy evaluate --likelihood` gives the bound.
name: mnist-dbn-bound
data:
  root: data/mnist
  train: train-images-idx3-ubyte.gz
  test: t10k-images-idx3-ubyte.gz
layers:
  - {kind: rbm, units: 500, epochs: 40, binarize: true, persistent: true, gibbs_steps: 3, centring: true,
     momentum: 0, weight_decay: 0.0001}
  - {kind: rbm, units: 784, epochs: 15, binarize: true, persistent: true, gibbs_steps: 3, centring: true,
     momentum: 0, weight_decay: 0.0001, learning_rate: 0.001, start: transpose}
