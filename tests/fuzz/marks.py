"""Marks in a program's text, which show the shrinker what it may replace, and the shrinker.

A marked part is `«kind¦simplest¦text»`. It may become `simplest`, or a part inside it of its kind.
"""

import re

_INNERMOST = re.compile("«[^«»¦]*¦[^«»¦]*¦([^«»]*)»")


def marked(kind, simplest, text):
    return f"«{kind}¦{plain(simplest)}¦{text}»"


def plain(text):
    while "«" in text:
        text = _INNERMOST.sub(r"\1", text)
    return text


def _parts(text):
    """The start and end of every marked part, outer ones first."""
    opened, found = [], []
    for bracket in re.finditer("[«»]", text):
        if bracket[0] == "«":
            opened.append(bracket.start())
        else:
            found.append((opened.pop(), bracket.end()))
    return sorted(found)


def _replacements(part):
    kind, simplest, inside = part[1:-1].split("¦", 2)
    inner = [inside[a:b] for a, b in _parts(inside) if inside.startswith(f"«{kind}¦", a)]
    shorter = [text for text in [simplest, *inner] if len(plain(text)) < len(plain(part))]
    return shorter[:4]


def shrunk(text, still_fails, most_tries=150):
    """Replaces parts for as long as `still_fails` holds of the result."""
    tried, before = {plain(text)}, None
    while text != before:
        before, done = text, 0
        while done < len(parts := _parts(text)) and len(tried) < most_tries:
            start, end = parts[done]
            for replacement in _replacements(text[start:end]):
                candidate = text[:start] + replacement + text[end:]
                if plain(candidate) not in tried:
                    tried.add(plain(candidate))
                    if still_fails(candidate):
                        text = candidate
                        break
            else:
                done += 1
    return text
