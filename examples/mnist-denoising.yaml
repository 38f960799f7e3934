# Vincent et al.'s three stacked denoising autoencoders, then backpropagation.
name: mnist-denoising
data:
  root: data/mnist
  train: train-images-idx3-ubyte.gz
  labels: train-labels-idx1-ubyte.gz
  test: t10k-images-idx3-ubyte.gz
  test_labels: t10k-labels-idx1-ubyte.gz
layers:
  - {kind: autoencoder, units: 600, epochs: 12}
  - {kind: autoencoder, units: 600, epochs: 8}
  - {kind: autoencoder, units: 600, epochs: 8}
finetune: {kind: backprop, epochs: 30, batch_size: 200, dropout: 0.2, input_dropout: 0.25, validation_fraction: 0}
