# Hinton and Salakhutdinov's 784-500-500-2000 stack, then backpropagation with dropout and an adversarial step.
# data.root is a folder, s3:// or https:// prefix that holds MNIST's four files.
name: mnist
data:
  root: data/mnist
  train: train-images-idx3-ubyte.gz
  labels: train-labels-idx1-ubyte.gz
  test: t10k-images-idx3-ubyte.gz
  test_labels: t10k-labels-idx1-ubyte.gz
layers:
  - {kind: rbm, units: 500, epochs: 20}
  - {kind: rbm, units: 500, epochs: 20}
  - {kind: rbm, units: 2000, epochs: 20, persistent: true, learning_rate: 0.001}  # persistent chains give good samples
finetune:
  kind: backprop
  epochs: 36
  batch_size: 200
  dropout: 0.1
  input_dropout: 0.1
  adversarial: 0.2
  label_smoothing: 0.1
  validation_fraction: 0  # the schedule is fixed, so every label trains
