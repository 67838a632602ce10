"""Showing text that came from a user."""


def printable(text: str) -> str:
    """Spell out line breaks and control characters, which a label or a file name may hold."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
