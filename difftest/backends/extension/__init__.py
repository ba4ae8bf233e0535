"""A user's C++ or CUDA sources as a backend."""
