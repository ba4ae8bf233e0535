"""Text from a user's code, made safe to show in a terminal, a page, XML or a script's comment."""

import re

# Compilers colour their messages, and the text reads better without the codes.
_COLOURS = re.compile("\x1b\\[[0-9;]*[mK]")
# Control characters but for tab and newline; other line breaks; marks that reorder what is displayed; and what UTF-8
# or XML cannot hold.
_HARMFUL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Escapes each harmful character as Python would. Newlines are kept, and a second call changes nothing."""
    plain = _COLOURS.sub("", text).replace("\r\n", "\n")
    return _HARMFUL.sub(lambda match: ascii(match[0])[1:-1], plain)


def printable_line(text: str) -> str:
    """Like `printable`, but on one line, for a heading, a table's cell or a comment."""
    return printable(text).replace("\n", "\\n")


def excerpt(text: str, lines: int, width: int = 300) -> list[str]:
    """Printable lines from the start and the end of a long text. Most come from the end, where the cause usually is."""
    every = [line if len(line) <= width else f"{line[:width]}..." for line in printable(text).strip("\n").splitlines()]
    if len(every) <= lines:
        return every
    head = lines // 4
    tail = lines - head - 1
    return [*every[:head], f"... {len(every) - head - tail:,} more lines ...", *every[len(every) - tail :]]
