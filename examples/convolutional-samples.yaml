# A convolutional DBN that draws and mends pictures: MNIST's, or Fashion-MNIST's if data.root holds those.
name: convolutional-samples
data:
  root: data/mnist
  train: train-images-idx3-ubyte.gz
  labels: train-labels-idx1-ubyte.gz
  test: t10k-images-idx3-ubyte.gz
  test_labels: t10k-labels-idx1-ubyte.gz
layers:
  - {kind: rbm, units: 16, patch: 7, pool: 2, pooling: probabilistic, epochs: 2, weight_decay: 0}
  - {kind: rbm, units: 500, epochs: 8, learning_rate: 0.01, weight_decay: 0.00001}
  - {kind: rbm, units: 1000, epochs: 12, batch_size: 300, persistent: true, centring: true, binarize: true}
finetune: {kind: up_down, epochs: 10, batch_size: 300, learning_rate: 0.001, gibbs_steps: 1, weight_decay: 0.00005}
