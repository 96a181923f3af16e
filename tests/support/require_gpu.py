"""Exits with an error unless torch can launch a kernel on a GPU. `make test-gpu` starts with it."""

import torch

if __name__ == "__main__":
    try:
        (torch.ones(1, device="cuda") + 1).item()
    except (AssertionError, RuntimeError) as error:  # a build without CUDA raises the first
        raise SystemExit(
            f"These tests need an NVIDIA GPU that torch {torch.__version__} can use: {error}"
        ) from None
    print(f"Testing on {torch.cuda.get_device_name()}")
