"""The GPUs of the machine that this process runs on."""

import shutil


def count_usable_gpus() -> int:
    """Return the number of GPUs that the driver opens and this build of PyTorch supports."""
    if not shutil.which("nvidia-smi"):  # it comes with the driver; importing PyTorch takes seconds
        return 0
    import torch

    if not torch.cuda.is_available():
        return 0
    oldest = min(int(name.split("_")[1].rstrip("af")) for name in torch.cuda.get_arch_list())
    major, minor = torch.cuda.get_device_capability()
    return torch.cuda.device_count() if 10 * major + minor >= oldest else 0
