# Hinton and Salakhutdinov's 784-1000-500-250-30 autoencoder, with linear code units.
name: mnist-deep-autoencoder
data:
  root: data/mnist
  train: train-images-idx3-ubyte.gz
  labels: train-labels-idx1-ubyte.gz
  test: t10k-images-idx3-ubyte.gz
  test_labels: t10k-labels-idx1-ubyte.gz
layers:
  - {kind: rbm, units: 1000, epochs: 6}
  - {kind: rbm, units: 500, epochs: 6}
  - {kind: rbm, units: 250, epochs: 6}
  - {kind: rbm, units: 30, epochs: 10, hidden: linear, learning_rate: 0.001}
finetune: {kind: autoencoder, epochs: 60, batch_size: 200, learning_rate: 0.002}
