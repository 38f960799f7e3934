"""How well do models fill a 12 × 12 hole in the middle of test pictures?

    python benchmarks/filling.py FOLDER MODEL … [--pictures 500] [--fillings 8] [--picture filled.png]

FOLDER holds files named as MNIST's are. Each MODEL is as for samples.py. The figure is the squared error per pixel of
the hole, of the mean of a model's fillings. The control copies the training picture that is nearest outside the hole.
"""

import argparse
from pathlib import Path

import torch
from samples import model_of, pixels

from greedy_core import generative
from greedy_core.drawing.images import image_grid

HOLE = slice(8, 20)
SHOWN = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--pictures", type=int, default=500)
    parser.add_argument("--fillings", type=int, default=8)
    parser.add_argument("--picture", type=Path, help="where to save some pictures, their holes and their fillings")
    options = parser.parse_args()

    train = torch.from_numpy(pixels(options.folder, "train"))
    test = torch.from_numpy(pixels(options.folder, "t10k")[: options.pictures])
    known = torch.ones(28, 28, dtype=torch.bool)
    known[HOLE, HOLE] = False
    known = known.flatten()

    filled = {"the nearest training picture": train[torch.cdist(test[:, known], train[:, known]).argmin(dim=1)]}
    for name in options.models:
        model = model_of(name, [f"data.root={options.folder.absolute()}"])
        given = test * known, known[None]
        draws = [generative.sample(model, len(test), given=given, seed=seed) for seed in range(options.fillings)]
        filled[name] = torch.stack(draws).mean(dim=0)
    for name, pictures in filled.items():
        errors = (pictures - test)[:, ~known].square().mean(dim=1)
        print(f"{name}: {errors.mean():.4f} ± {errors.std() / len(errors) ** 0.5:.4f}")
    if options.picture:
        lines = [test, test * known, *(torch.where(known, test, pictures) for pictures in filled.values())]
        sheet = torch.cat([line[:SHOWN] for line in lines]).reshape(-1, 28, 28, 1)
        options.picture.write_bytes(image_grid(sheet.numpy(), SHOWN))


if __name__ == "__main__":
    main()
