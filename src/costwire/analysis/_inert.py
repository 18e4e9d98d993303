"""Keeping text from a trace inert."""


def printable(text: str) -> str:
    r"""Write line breaks, escape codes and other invisible characters as `\n`, `\x1b` and so on."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
