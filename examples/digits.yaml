# scikit-learn's 1,797 handwritten digits, 8 × 8. Write them first: python examples/digits.py
name: digits
data:
  root: data/digits
  train: images.npy
  labels: labels.npy
  test_fraction: 0.2
layers:
  - {kind: rbm, units: 128}
  - {kind: rbm, units: 128}
finetune: {kind: backprop, epochs: 60}
