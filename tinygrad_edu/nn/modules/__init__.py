"""Module, and the layers. Each layer holds the weights and settings for a function in `functional`."""
