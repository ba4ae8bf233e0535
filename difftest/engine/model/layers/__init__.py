"""A model layer by layer: what each submodule gives on eager, in float64 and on a backend, and the error it adds."""
