# Hinton, Osindero and Teh's DBN: the stack of mnist.yaml, with ten label units in its top RBM, tuned by up-down.
name: mnist-up-down
data:
  root: data/mnist
  train: train-images-idx3-ubyte.gz
  labels: train-labels-idx1-ubyte.gz
  test: t10k-images-idx3-ubyte.gz
  test_labels: t10k-labels-idx1-ubyte.gz
layers:
  - {kind: rbm, units: 500, epochs: 20}
  - {kind: rbm, units: 500, epochs: 20}
  - {kind: rbm, units: 2000, epochs: 20, persistent: true, learning_rate: 0.001}
finetune: {kind: up_down, epochs: 24, learning_rate: 0.002, gibbs_steps: 1, discriminative: 300}
