"""Each family of ops and each layer, beside PyTorch eager."""
