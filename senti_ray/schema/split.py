"""Selecting the validation rows."""

import numpy as np


def stratified_split(
    classes: np.ndarray, groups: np.ndarray, fraction: float, seed: int
) -> np.ndarray:
    """Return bool [rows]: True for the rows of about `fraction` of each class's groups.

    A group belongs to the class of its first row. Each class keeps a group for training, and gives
    one to validation if it has two.

    Args:
        classes: int [rows], each row's class.
        groups: [rows], each row's group, which is never split.
        fraction: The fraction of groups to hold out.
        seed: The seed of the random selection.
    """
    _, first_rows, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    is_required = np.zeros(len(first_rows), bool)  # by a class with no other row in training
    while True:
        is_held_out = np.zeros(len(first_rows), bool)
        random = np.random.default_rng(seed)
        for label in np.unique(classes):
            members = random.permutation(np.flatnonzero(classes[first_rows] == label))
            count = min(max(round(fraction * len(members)), 1), len(members) - 1)
            is_held_out[members[~is_required[members]][:count]] = True
        missing_classes = np.setdiff1d(classes, classes[~is_held_out[group_indices]])
        if not len(missing_classes):
            return is_held_out[group_indices]
        for label in missing_classes:
            is_required[group_indices[np.argmax(classes == label)]] = True
