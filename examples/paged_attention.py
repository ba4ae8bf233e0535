"""Attention of one new token for each sequence, over a paged cache. Its bug: it reads the whole last page.

Varying an example would not keep the page table and the lengths valid, so a Hypothesis strategy draws the calls.
"""

import math

import torch
from hypothesis import strategies as st

import difftest


def reference(query, keys, values, page_table, lengths):
    """query is (sequences, heads, size); keys and values are (pages, tokens of a page, heads, size)."""
    rows = []
    for q, pages, length in zip(query, page_table, lengths.tolist(), strict=True):
        k, v = (cache[pages].flatten(0, 1)[:length].transpose(0, 1) for cache in (keys, values))
        rows.append(torch.nn.functional.scaled_dot_product_attention(q[:, None], k, v)[:, 0])
    return torch.stack(rows)


def attend(query, keys, values, page_table, lengths, mask_tail):
    """A page at a time with a running softmax, as a GPU kernel does it."""
    out, page_size = torch.empty_like(query), keys.shape[1]
    for sequence, length in enumerate(lengths.tolist()):
        q = query[sequence] / math.sqrt(query.shape[-1])
        top, total, sums = torch.full_like(q[:, 0], -math.inf), 0.0, 0.0
        for start in range(0, length, page_size):
            page = page_table[sequence, start // page_size]
            tokens = slice(length - start if mask_tail else None)  # the fix
            scores = (keys[page, tokens] * q).sum(-1)
            new_top = torch.maximum(top, scores.amax(0))
            decay, weights, top = (top - new_top).exp(), (scores - new_top).exp(), new_top
            total = total * decay + weights.sum(0)
            sums = sums * decay[:, None] + (weights[..., None] * values[page, tokens]).sum(0)
        out[sequence] = sums / total[:, None]
    return out


def buggy(query, keys, values, page_table, lengths):
    return attend(query, keys, values, page_table, lengths, mask_tail=False)


def fixed(query, keys, values, page_table, lengths):
    return attend(query, keys, values, page_table, lengths, mask_tail=True)


@st.composite
def calls(draw):
    page_size, size = draw(st.sampled_from([1, 2, 4, 16])), draw(st.sampled_from([1, 8, 64]))
    heads, lengths = draw(st.integers(1, 3)), draw(st.lists(st.integers(1, 40), min_size=1, max_size=3))
    pages = len(lengths) * math.ceil(max(lengths) / page_size)
    # Each sequence has pages of its own, anywhere in the cache.
    page_table = torch.tensor(draw(st.permutations(range(pages)))).view(len(lengths), -1)

    def floats(*shape):
        return draw(difftest.strategies.tensors(shape, dtypes="float32", values="ordinary"))

    keys, values = floats(pages, page_size, heads, size), floats(pages, page_size, heads, size)
    return floats(len(lengths), heads, size), keys, values, page_table, torch.tensor(lengths)


def check(kernel):
    difftest.check(kernel, like=reference, inputs=calls(), cases=30)


if __name__ == "__main__":
    check(fixed)
    print("The fixed kernel passes.")
    check(buggy)
