"""Repairs for the forward operators of neural networks: losses, normalisation, attention, embeddings."""
