# Salakhutdinov and Hinton's 784-500-1000 DBM, then a network that starts from its weights.
name: mnist-dbm
data:
  root: data/mnist
  train: train-images-idx3-ubyte.gz
  labels: train-labels-idx1-ubyte.gz
  test: t10k-images-idx3-ubyte.gz
  test_labels: t10k-labels-idx1-ubyte.gz
layers:
  - {kind: rbm, units: 500, epochs: 20}
  - {kind: rbm, units: 1000, epochs: 15}
finetune:
  kind: dbm
  epochs: 12
  mean_field_steps: 5
  predictor: {posterior: false, epochs: 45, batch_size: 200, dropout: 0.1, input_dropout: 0.1, adversarial: 0.2,
              label_smoothing: 0.1, validation_fraction: 0}
