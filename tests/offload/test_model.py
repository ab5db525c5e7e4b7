import pytest
from hypothesis import given
from hypothesis import strategies as st

from wavetank_model.offload.contract import Archived, View, rebuild
from wavetank_model.offload.views import Append, Read, check_views


def append(message, start, end=None, **fields):
    ending = {} if end is None else {"end": end, "outcome": "ok"}
    return Append(name=message, start=start, conversation="c", message=message, **ending | fields)


def read(messages, start, end):
    return Read(
        name="r", start=start, end=end, outcome="ok", conversation="c", messages=list(messages)
    )


A, B = append("a", 0, 1), append("b", 2, 3)
HISTORIES = {
    "in order": ([A, B, read("ab", 4, 5)], None),
    "overlapping appends in either order": ([append("a", 0, 3), B, read("ba", 4, 5)], None),
    "an unknown append absent": ([append("a", 0), B, read("b", 4, 5)], None),
    "an unknown append lands late": (
        [append("a", 0), B, read("b", 4, 5), read("ba", 6, 7)],
        None,
    ),
    "an unkeyed retry runs twice": (
        [append("a", 0, keyed=False), append("a", 1, 2, keyed=False), read("aa", 3, 4)],
        None,
    ),
    "a keyed retry runs twice": (
        [append("a", 0), append("a", 1, 2), read("aa", 3, 4)],
        "no-duplicate-message",
    ),
    "lost for good": ([A, B, read("a", 4, 5)], "no-lost-message"),
    "lost for a while": ([A, B, read("a", 4, 5), read("ab", 6, 7)], "no-lost-message"),
    "against real time": ([A, B, read("ba", 4, 5)], "history-is-prefix"),
    "invented": ([A, read("az", 4, 5)], "history-is-prefix"),
    "a failed append shows": (
        [append("a", 0, 1, outcome="fail"), read("a", 2, 3)],
        "history-is-prefix",
    ),
    "seen before it was sent": (
        [A, read("ab", 1.1, 1.2), B, read("ab", 4, 5)],
        "history-is-prefix",
    ),
    "skipped": ([A, B, read("b", 0.5, 3), read("ab", 4, 5)], "history-is-prefix"),
    "shrank for good": (
        [A, append("b", 2), read("ab", 3, 4), read("a", 5, 6)],
        "history-is-prefix",
    ),
    "shrank": (
        [A, append("b", 2), read("ab", 3, 4), read("a", 5, 6), read("ab", 7, 8)],
        "history-is-prefix",
    ),
}


@pytest.mark.parametrize(("history", "broken"), HISTORIES.values(), ids=HISTORIES)
def test_views(history, broken):
    assert {each.invariant for each in check_views(history).violations} == ({broken} - {None})


@given(st.lists(st.tuples(st.sampled_from("awur"), st.floats(0, 5), st.floats(0, 5)), max_size=25))
def test_what_a_plain_list_answers_is_never_a_violation(calls):
    log, history = [], []
    for instant, (kind, before, after) in enumerate(calls):
        start, end = instant - before - 0.01, instant + after + 0.01
        if kind == "r":
            history.append(read(log, start, end))
        else:
            history.append(append(f"m{instant}", start, end if kind == "a" else None))
            log += [f"m{instant}"] * (kind != "u")
    assert check_views(history).violations == []


def test_the_read_contract_cuts_the_archive_at_the_count():
    files = {"d/0.json": b'["a","b"]', "d/1.json": b'["c","d"]'}
    view = View(Archived("d", 3), ["d", "e"])
    assert rebuild(view, lambda _: ["1.json", "0.json"], files.get).messages == list("abcde")
    assert "2 of 3" in rebuild(view, lambda _: ["0.json"], files.get).problem


@pytest.mark.parametrize(
    ("history", "expected", "got", "harmed"),
    [
        ([A, B, read("a", 4, 5)], "[a, b]", "[a]", "b"),
        ([A, B, read("aab", 4, 5)], "[a, b]", "[a, a, b]", "a"),
        # `c` is in the last read, and had not been sent when the first one went wrong.
        ([A, B, read("b", 0.5, 3), append("c", 4, 5), read("abc", 6, 7)], "[a, b]", "[b]", "a"),
    ],
)
def test_a_wrong_view_is_set_beside_the_one_that_was_due(history, expected, got, harmed):
    [violation] = check_views(history).violations
    assert (violation.contrast[:2], violation.witnesses) == ((expected, got), (harmed, "r"))


def test_an_archive_that_is_short_names_the_message_that_is_gone():
    files = {"d/1.json": b'["b"]'}
    rebuilt = rebuild(View(Archived("d", 2), ["c"]), lambda _: ["1.json"], files.get)
    view = read(rebuilt.messages, 6, 7)
    view.problem, view.is_partial = rebuilt.problem, rebuilt.is_partial
    [violation] = check_views([A, B, append("c", 4, 5), view]).violations
    assert violation.headline == '"a" was acknowledged, and the archive does not have it.'
    assert (violation.harm, violation.contrast[:2]) == ("lost-data", ("[a, b, c]", "[b, c]"))
