# A DBN for clear samples of every digit. After `greedy run`, `greedy sample mnist-samples -o digits.png` draws them.
# Each row of a batch has a persistent chain, and many chains with little weight decay keep all the digits alive.
name: mnist-samples
data:
  root: data/mnist
  train: train-images-idx3-ubyte.gz
  labels: train-labels-idx1-ubyte.gz
  test: t10k-images-idx3-ubyte.gz
  test_labels: t10k-labels-idx1-ubyte.gz
layers:
  - {kind: rbm, units: 500, epochs: 20}
  - {kind: rbm, units: 500, epochs: 20}
  - {kind: rbm, units: 2000, epochs: 60, batch_size: 300, persistent: true, learning_rate: 0.001, weight_decay: 0.00005}
finetune: {kind: up_down, epochs: 24, batch_size: 300, learning_rate: 0.001, gibbs_steps: 1, weight_decay: 0.00005}
