"""Triton kernels of a small recommender."""
