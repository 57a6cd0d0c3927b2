"""Each row's training target: a label, or a teacher's distribution over the labels."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Targets:
    """Rows with the same label share an entry, so only distributions need memory for each row."""

    table: np.ndarray  # float32 [entries, labels]: one-hot rows, then the distributions
    entries: np.ndarray  # int [rows]

    @classmethod
    def from_classes(cls, classes: np.ndarray, label_count: int) -> Targets:
        return cls(np.eye(label_count, dtype=np.float32), classes)

    def taught(self, rows: np.ndarray, distributions: np.ndarray) -> Targets:
        """Return a copy in which `rows` have `distributions`, float32 [rows, labels]."""
        entries = self.entries.copy()
        entries[rows] = len(self.table) + np.arange(len(rows))
        return Targets(np.concatenate([self.table, distributions]), entries)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        """Return the targets of `rows`, float32 [rows, labels]."""
        return self.table[self.entries[rows]]
