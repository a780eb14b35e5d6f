"""Tensor functions. They need PyTorch alone."""
