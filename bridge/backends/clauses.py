"""Cuts a reply, while it streams, into clauses that can be read aloud."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

# Words per clause when no punctuation comes. A short first clause is heard sooner, and each one
# plays long enough to cover the making of the next.
_WORD_LIMITS = (6, 10, 16, 24)
# After the first clause, a comma counts only once there are this many words.
_WORDS_BEFORE_COMMA = 3
_MAX_CHARACTERS = 400

_UNSPOKEN = {"```": "```", "~~~": "~~~", "<think>": "</think>"}
_CLOSERS = r"""["'”’)*_]*"""
_SCAN = re.compile(
    rf"""(?P<unspoken>```|~~~|<think>)
    | (?P<whole>!?\[[^\]\n]*\]\([^)\n]*\) | `[^`\n]+` | (?m:^)[ ]*\d+[.)](?=[ ])
        | \b(?:Mrs?|Ms|Dr|Prof|St|vs|e\.g|i\.e|[A-HJ-Z])\.(?=[ ]))
    | (?P<unfinished>(?:\[[^\]\n]*(?:\](?:\([^)\n]*)?)? | `[^`\n]*)\Z)
    | (?P<sentence>[.!?…]+{_CLOSERS}(?=\s) | [。！？]+[”’」』）]* | \n)
    | (?P<comma>[,;:]{_CLOSERS}(?=\s) | [，；：、])
    | (?P<space>(?<=\S)[ ] | [\u3040-\u9fff]{{2}})""",
    re.VERBOSE,
)
_LOOKS_COMPLETE = re.compile(rf"(?<!\d)[.!?…:,;]{_CLOSERS}\Z")
_BLOCK_MARKS = re.compile(r"^\s*(?:(?:#{1,6}|[-*+]|\[[ x]\])\s+|>\s*)+")
# Emphasis that spans two clauses leaves half of its marks in each.
_STRAY_MARKS = re.compile(r"(?<!\w)[*_~]+(?=\w)|(?<=[^\s*_~])[*_~]+(?!\w)|`")
_EMOJI = re.compile("[\U0001f000-\U0001faff\u2600-\u27bf\ufe0f\u200d]")
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("strikethrough")


class Clauses:
    """Leaves out Markdown's marks, code blocks and `<think>` passages.

    The clauses, joined as they are, make the transcript.
    """

    def __init__(self) -> None:
        self._buffer = ""
        self._skip_until: str | None = None
        self._at_line_start = True
        self._owes_space = False
        self._count = 0

    @property
    def looks_complete(self) -> bool:
        """Whether only the character after a punctuation mark is missing to make a clause."""
        return not self._skip_until and bool(_LOOKS_COMPLETE.search(self._buffer))

    def push(self, text: str) -> Iterator[str]:
        self._buffer += text
        while self._skip_unspoken() and (end := self._find_end()) is not None:
            yield from self._cut(end)

    def flush(self) -> Iterator[str]:
        if not self._skip_until:
            yield from self._cut(len(self._buffer))

    def _skip_unspoken(self) -> bool:
        """Drop text up to the awaited closing mark, and say whether that was reached."""
        if self._skip_until:
            _, found, rest = self._buffer.partition(self._skip_until)
            if not found:
                self._buffer = self._buffer[-len(self._skip_until) :]
                return False
            self._buffer, self._skip_until = " " + rest, None
        return True

    def _find_end(self) -> int | None:
        limit, words = _WORD_LIMITS[min(self._count, len(_WORD_LIMITS) - 1)], 1
        for match in _SCAN.finditer(self._buffer, endpos=_MAX_CHARACTERS):
            kind = match.lastgroup
            if kind == "unspoken":
                self._skip_until = _UNSPOKEN[match[0]]
                self._buffer = self._buffer[: match.start()] + self._buffer[match.end() :]
                return match.start()
            if kind == "sentence" or (kind == "space" and words >= limit):
                return match.end()
            if kind == "comma" and (not self._count or words >= _WORDS_BEFORE_COMMA):
                return match.end()
            words += kind == "space"
        return _MAX_CHARACTERS if len(self._buffer) > _MAX_CHARACTERS else None

    def _cut(self, end: int) -> Iterator[str]:
        raw, self._buffer = self._buffer[:end], self._buffer[end:]
        text = _plain(_BLOCK_MARKS.sub("", raw) if self._at_line_start else raw)
        self._at_line_start = raw.endswith("\n")
        self._owes_space |= raw[:1].isspace()
        if any(character.isalnum() for character in text):
            yield (" " if self._count and self._owes_space else "") + text
            self._count += 1
            self._owes_space = raw[-1].isspace()


def _plain(markdown: str) -> str:
    product = re.sub(r"(?<=\d)\*(?=\d)", "×", markdown)  # Else 2*3*4 would be read as 234.
    tokens = _MARKDOWN.parseInline(product.strip())[0].children or ()
    text = "".join(token.content for token in tokens)
    text = _EMOJI.sub("", _STRAY_MARKS.sub("", text))
    cells = (" ".join(cell.split()) for cell in text.split("|"))
    return ", ".join(filter(None, cells))
