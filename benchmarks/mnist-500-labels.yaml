# greedy compare benchmarks/mnist-500-labels.yaml --set data.root=FOLDER_WITH_MNIST
name: mnist-500-labels
data:
  train: train-images-idx3-ubyte.gz
  labels: train-labels-idx1-ubyte.gz
  test: t10k-images-idx3-ubyte.gz
  test_labels: t10k-labels-idx1-ubyte.gz
  label_budget: 500
layers:
  - {kind: rbm, units: 500, epochs: 8}
  - {kind: rbm, units: 500, epochs: 8}
finetune: {kind: backprop}
