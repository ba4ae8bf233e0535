"""Repairs for the forward operators of neural networks: losses, normalisation, attention, embeddings."""

from types import SimpleNamespace

from difftest.semantics.validity.table import repairs


@repairs("""batch_norm native_batch_norm instance_norm
    _native_batch_norm_legit _native_batch_norm_legit_no_training _native_batch_norm_legit_functional""")
def running_variance(a: SimpleNamespace) -> None:
    if (variance := getattr(a, "running_var", None)) is not None:
        variance.abs_()
