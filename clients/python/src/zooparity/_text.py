"""Keeps the names in users' models from acting on a terminal or a log."""


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
