"""Which of a file's inputs and outputs stands for which of a model's, by name."""

import re
from collections.abc import Sequence

# Hugging Face's files call a cache's tensors `present.0.decoder.key`, where the model has
# `cache.self_attention_cache.layers[0].keys`, or in older versions `past_key_values` for the first `cache`.
_SYNONYMS = {
    r"\b(present|past_key_values)\b": "cache",
    r"\bself_attention_cache\b": "decoder",
    r"\bcross_attention_cache\b": "encoder",
    r"\b(key|value)s\b": r"\1",
    r"\blayers\b": "",
}


def _words(name: str) -> list[str]:
    for pattern, usual in _SYNONYMS.items():
        name = re.sub(pattern, usual, name)
    words = re.findall(r"[^\W\d_]+|\d+", name)
    # The numbers keep their order, but not their place among the words.
    return sorted(words, key=str.isdigit)


def places(wanted: Sequence[str], among: Sequence[str]) -> list[int | None]:
    """For each wanted name, the position of the same name, or else of the only one that is another spelling of it."""
    spelt = [_words(name) for name in among]

    def place(name: str) -> int | None:
        if name in among:
            return among.index(name)
        return spelt.index(words) if (words := _words(name)) and spelt.count(words) == 1 else None

    return [place(name) for name in wanted]
