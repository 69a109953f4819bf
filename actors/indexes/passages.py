"""A long text in pieces that a model can take in whole."""

PASSAGE_CHARS = 800
_BREAKS = ("\n\n", "\n", ". ", "。", "? ", "! ", " ")


def passages_of(text: str) -> list[str]:
    """Each depends only on the text up to its end, so an addition leaves the earlier ones."""
    found, start = [], 0
    while len(text) - start > PASSAGE_CHARS:
        half, end = start + PASSAGE_CHARS // 2, start + PASSAGE_CHARS
        places = (text.rfind(mark, half, end) for mark in _BREAKS)
        end = next((place + 1 for place in places if place >= 0), end)
        found.append(text[start:end])
        start = end
    return [stripped for each in (*found, text[start:]) if (stripped := each.strip())]
