"""The default engine wherever a CPU scores."""

import numpy as np

from senti_ray.engines.cpu import kernel
from senti_ray.engines.cpu.packing import pack_network
from senti_ray.engines.quantising import QuantisedNetwork


class CpuEngine:
    def __init__(self, network: QuantisedNetwork) -> None:
        self._network = pack_network(network)

    def logits(self, ids: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        logits = np.full((len(offsets) - 1, len(self._network.head_bias)), np.nan)
        kernel.run(ids, offsets, logits, *self._network)
        return logits
