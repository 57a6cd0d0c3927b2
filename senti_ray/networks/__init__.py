"""The PyTorch modules: the one definition of each network."""
