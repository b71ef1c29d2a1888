import pytest

from callspan.bridge.backends.clauses import Clauses


def split(text, size):
    clauses = Clauses()
    pieces = (text[start : start + size] for start in range(0, len(text), size))
    return [clause for piece in pieces for clause in clauses.push(piece)] + list(clauses.flush())


@pytest.mark.parametrize("size", [1, 3, 1000])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Sure, it is noon. Anything else?", ["Sure,", " it is noon.", " Anything else?"]),
        ("Dr. Lee paid 3.50 or 1,000.", ["Dr. Lee paid 3.50 or 1,000."]),
        ("42.", ["42."]),
        ("a b c d e f g h", ["a b c d e f", " g h"]),
        ("你好，今天天气很好。再见！", ["你好，", "今天天气很好。", "再见！"]),
        ("# Plan\n\n- **Buy** `milk`\n- _Go_ home\n---\n", ["Plan", " Buy milk", " Go home"]),
        ("**Stop. Now.** 🙂", ["Stop.", " Now."]),
        ("See [this, here](http://x.example/a,b).", ["See this, here."]),
        ("Run:\n```sh\nrm -r x. y\n```\nDone.", ["Run:", " Done."]),
        ("<think>Hmm. Maybe.</think>Yes.", ["Yes."]),
        ("| a | b |\n|---|---|\n| 1 | 2 |", ["a, b", " 1, 2"]),
        ("2*3*4 is my_var_name", ["2×3×4 is my_var_name"]),
    ],
)
def test_clauses_do_not_depend_on_how_the_text_streams(text, size, expected):
    assert split(text, size) == expected


def test_text_without_any_break_is_still_cut():
    assert "".join(clauses := split("x" * 1000, 7)) == "x" * 1000
    assert max(map(len, clauses)) <= 400
