# MNIST with 100 labels. No pixel's position is given. Every image pretrains, and keeps teaching in the fine-tuning.
name: mnist-100-labels
data:
  root: data/mnist
  train: train-images-idx3-ubyte.gz
  labels: train-labels-idx1-ubyte.gz
  test: t10k-images-idx3-ubyte.gz
  test_labels: t10k-labels-idx1-ubyte.gz
  label_budget: 100
layers:
  - {kind: autoencoder, units: 512, activation: relu, noise_level: 0.5, epochs: 12}
  - {kind: autoencoder, units: 256, activation: relu, noise_level: 0.5, epochs: 8}
finetune: {kind: semi_supervised, batch_size: 300, adversarial: 0.14, consistency: 4}
