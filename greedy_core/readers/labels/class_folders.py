"""What the folders of photos and clips say of them: their classes, and whether they are for testing."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ..folders import common_folder

FOLDER = "folder"  # the name of labels that come from folders
_NO_CLASS = {"unlabelled", "unlabeled", "unsorted", "unsup", "unsupervised", "unannotated", "nolabel", "tolabel"}
_SPLITS = {
    "train": re.compile(r"(seg)?train(ing)?(set|data|images|split)?\d*"),
    "validation": re.compile(r"(val|valid|validation|dev|eval)(set|data|images|split)?\d*"),
    "test": re.compile(r"((seg)?test(ing)?|holdout|heldout)(set|data|images|split)?\d*"),
}


def split_of(folder: str) -> str | None:
    """Whether a folder of this name holds the "train", the "validation" or the "test" files."""
    return next((split for split, pattern in _SPLITS.items() if pattern.fullmatch(_letters(folder))), None)


def folder_labels(paths: Sequence[Path], classes: Sequence[object] = ()) -> pd.Series | None:
    """Each file's class, which is its subfolder, below any such as train and test. None if no file has one.

    Files beside the subfolders, or in one named unlabelled, have none. `classes` are those of a model.
    """
    root = common_folder(paths)
    folders = _folders_below(root, paths)
    if _are_split(folders, classes):
        extra = _like_a_split(folders)
        folders = [parts[1:] if parts and (split_of(parts[0]) or parts[0] in extra) else parts for parts in folders]
    names = [parts[0] if parts else "" for parts in folders]
    if not any(names) and root.name in map(str, classes):
        names = [root.name] * len(paths)
    labels = [name if name and _letters(name) not in _NO_CLASS else None for name in names]
    return pd.Series(labels, name=FOLDER) if any(labels) else None


def folder_for_testing(paths: Sequence[Path]) -> Path | None:
    """Of files in folders such as train, val and test, the folder to hold out: the last whose files have classes."""
    root = common_folder(paths)
    folders = _folders_below(root, paths)
    if not _are_split(folders):
        return None
    with_classes = {split_of(parts[0]): parts[0] for parts in folders if len(parts) > 1}
    name = with_classes.get("test") or with_classes.get("validation")
    has_others = any(parts and parts[0] != name and split_of(parts[0]) for parts in folders)
    return root / name if name and has_others else None


def _folders_below(root: Path, paths: Sequence[Path]) -> list[tuple[str, ...]]:
    return [path.absolute().parent.relative_to(root).parts for path in paths]


def _are_split(folders: Sequence[tuple[str, ...]], classes: Sequence[object] = ()) -> bool:
    """Whether the top folders are splits. A train may also be a vehicle, beside a bus."""
    tops = {parts[0] for parts in folders if parts and _letters(parts[0]) not in _NO_CLASS}
    if tops <= set(map(str, classes)):
        return False
    with_subfolders = {split_of(parts[0]) for parts in folders if len(parts) > 1}
    return all(map(split_of, tops)) or len(with_subfolders - {None}) > 1 or bool(_like_a_split(folders))


def _like_a_split(folders: Sequence[tuple[str, ...]]) -> set[str]:
    """Top folders of any other name, such as extra, that have the same subfolders as a split. Groups don't count."""
    pairs = {parts[:2] for parts in folders if len(parts) > 1 and "=" not in parts[1]}
    classes = {below for top, below in pairs if split_of(top) and not split_of(below)}
    return {top for top, below in pairs if below in classes and not split_of(top)}


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
