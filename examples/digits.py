"""Write scikit-learn's digits where digits.yaml looks for them, or into the folder given."""

import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "data" / "digits"
folder.mkdir(parents=True, exist_ok=True)
digits = load_digits()
np.save(folder / "images.npy", (digits.images / 16).astype(np.float32))
np.save(folder / "labels.npy", digits.target)
