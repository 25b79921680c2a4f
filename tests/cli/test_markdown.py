from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from skyiac.cli.markdown import render_markdown
from skyiac.deploy.changes import Change, Orphan, Preview, StackPreview

_HOSTILE = (
    st.lists(
        st.sampled_from(["`", "```", "\n", "\r", "\n# ", "<img src=x>", "[a](b)", "@all", "**", "\\", "|"]) | st.text(),
        min_size=1,
    )
    .map("".join)
    .filter(bool)
)


def _preview(text, stacks=1):
    change = Change(text, "delete", "skyiac:local:Node", text, (text,), "all the data in it")
    stack = StackPreview(text, "cluster", text, text, (change,), 1.5, 3, (text,), (text,))
    return Preview((stack,) * stacks, (Orphan(text, "volume", text, 0, text),))


def _outside_code(markdown):
    tokens = (token for block in MarkdownIt().parse(markdown) for token in block.children or [block])
    return [(token.type, "" if token.type == "code_inline" else token.content) for token in tokens]


@given(_HOSTILE)
def test_no_text_from_a_task_leaves_its_code_span(text):
    assert _outside_code(render_markdown(_preview(text))) == _outside_code(render_markdown(_preview("plain")))


def test_any_change_fits_a_comment_with_its_totals_first():
    markdown = render_markdown(_preview("é" * 5000, stacks=2000))

    assert len(markdown.encode()) < 65536
    assert "**2000 to delete.** Cost: $3,000.00/h → $6,000.00/h." in markdown[:200]
    assert "is cut to fit" in markdown
