"""Records of the calls that real models make: reading them, recording them, and the shipped ones."""

from difftest.corpus.collection import Corpus
from difftest.corpus.loading import load

__all__ = ["Corpus", "load"]
