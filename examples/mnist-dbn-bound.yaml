# A second RBM on the one of mnist-rbm-likelihood.yaml. It starts as the transpose of the first, where the variational
# bound equals the first's likelihood. After `greedy run`, `greedy evaluate --likelihood` gives the bound, and an
# estimate of the likelihood itself.
name: mnist-dbn-bound
data:
  root: data/mnist
  train: train-images-idx3-ubyte.gz
  test: t10k-images-idx3-ubyte.gz
layers:
  - {kind: rbm, units: 500, epochs: 60, binarize: true, persistent: true, gibbs_steps: 8, centring: true,
     optimizer: sgd, learning_rate: 0.2, momentum: 0, weight_decay: 0.00004}
  - {kind: rbm, units: 784, epochs: 20, binarize: true, persistent: true, gibbs_steps: 20, centring: true,
     optimizer: sgd, learning_rate: 0.01, momentum: 0, weight_decay: 0.00001, start: transpose}
