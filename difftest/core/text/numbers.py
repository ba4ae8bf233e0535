"""Numbers in messages about a wrong value."""

import math

_FEWEST_DIGITS, _MOST_DIGITS = 6, 17


def pair(actual: float, expected: float) -> tuple[str, str]:
    """Two numbers, with enough digits to show where they differ."""
    if not (isinstance(actual, float) and isinstance(expected, float)):
        return str(actual), str(expected)
    gap, digits = abs(actual - expected), 0
    if 0 < gap < math.inf:
        digits = math.ceil(math.log10(max(abs(actual), abs(expected)) / gap)) + 1
    # Trailing zeros stay on long numbers, so that the two can be read side by side.
    form = f"#.{min(digits, _MOST_DIGITS)}g" if digits > _FEWEST_DIGITS else f".{_FEWEST_DIGITS}g"
    return format(actual, form).removesuffix("."), format(expected, form).removesuffix(".")


def error(absolute: float, size: float) -> str:
    """An error, and its share of the expected `size` where that says something."""
    if not 0 < absolute <= 10 * abs(size):
        return f"{absolute:.2g}"
    share = absolute / abs(size)
    return f"{absolute:.3g} ({share:.0%})" if share >= 0.01 else f"{absolute:.2g} ({share:.1e} of it)"
