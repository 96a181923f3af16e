"""The methods under test, and their registry. They import torch only when a run starts."""
