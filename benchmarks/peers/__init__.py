"""A whole training step, beside PyTorch, JAX and NumPy written by hand."""
