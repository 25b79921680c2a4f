import codecs

import pytest

from tests.support.front import found, loaded, only, task, verdict

CLEAN = 'name: train\nenvs:\n  GREETING: "héllo 世界"\nrun: |\n  echo one\n  echo two\n'


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
        f"---\n{CLEAN}".encode(),
        f"{CLEAN}---\n".encode(),
        f"# a comment\n---\n---\n{CLEAN}...\n---\n# nothing\n".encode(),
        f"%YAML 1.1\n---\n{CLEAN}\x1a".encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved):
    result = loaded(saved)
    assert (result.kind, result.diagnostics) == ("task", ())
    assert result.tasks[0].run == "echo one\necho two\n"
    assert result.tasks == loaded(CLEAN).tasks


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
def test_another_encoding_is_refused_with_its_name_and_the_fix(encoding):
    (error,) = verdict(CLEAN.encode(encoding)).diagnostics
    assert "UTF-32, or UTF-16 without a byte order mark" in error.message
    assert "save it as UTF-8" in error.hint


@pytest.mark.parametrize(
    "content", [b"run: caf\xe9", codecs.BOM_UTF8 + b"run: caf\xe9", "run: café".encode("utf-16")[:-1]]
)
def test_the_first_byte_that_cannot_be_decoded_is_located(content):
    (error,) = verdict(content).diagnostics
    assert (error.code, error.span.line, error.span.column) == ("bad-encoding", 1, 9)


def test_own_keys_win_over_merged_ones_and_earlier_maps_over_later():
    first, second, merged = task("""
        resources:
          any_of:
            - &small {cpus: 2, memory: 8}
            - &spot {cpus: 4, use_spot: true}
            - {memory: 16, <<: [*small, *spot]}
    """).candidates
    assert (str(merged.cpus), str(merged.memory), merged.use_spot) == ("2", "16", True)
    assert (first.use_spot, second.memory) == (False, None)


def test_a_duplicate_key_shows_both_places():
    error = only("run: a\nname: x\nrun: b\n")
    assert (error.code, error.span.line, error.related[0].span.line) == ("duplicate-key", 3, 1)


def test_a_tab_is_named_and_the_rest_is_still_checked():
    text = "resources:\n  cpus: 2\n\tmemory: lots\nnum_nodes: 0\nrun: |\n  if x; then\n  \techo\n  fi\n"
    assert found(text) == [(3, "tab-indentation"), (4, "invalid-value")]
    assert "tab" in verdict(text).diagnostics[0].message


@pytest.mark.parametrize(
    ("text", "line", "column"),
    [
        ("name: a\n\trun: x\n", 2, 1),
        ("resources:\n\tcpus: 2\n\tmemory: 4\nrun: x\n", 2, 1),
        ("resources:\n  any_of:\n  \t- cpus: 2\nrun: x\n", 3, 3),
        ("run: |\n\techo\n", 2, 1),
        ("run: |\n  one\n\ttwo\n", 3, 1),
    ],
)
def test_the_first_tab_under_a_key_is_located(text, line, column):
    error = only(text)
    assert (error.code, error.span.line, error.span.column) == ("tab-indentation", line, column)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("name: a\nrun: echo a: b\n", 2, "`: ` cannot stand here"),
        ('name: a\nrun: "echo\nsetup: b\n', 2, "quote is never closed"),
        ("resources:\n  ports: [80, 443\nrun: x\n", 2, "`[` is never closed"),
        ("resources:\n    cpus: 2\n  memory: 4\n", 3, "does not belong"),
        ("name: a\nrun\nsetup: b\n", 2, "no `key: value`"),
        ('workdir: "C:\\work"\n', 1, "starts no escape"),
        ("run: @echo\n", 1, "cannot start with"),
        ("run: | echo\n", 1, "nothing may follow"),
        ("name: a\nrun: \x1b[0m\n", 2, "U+001B"),
        ("name: {{ name }}\n", 1, "key must be text"),
    ],
)
def test_a_syntax_error_is_in_plain_words(text, line, words):
    error = next(d for d in verdict(text).diagnostics if d.code == "yaml-syntax")
    assert error.span.line == line
    assert words in error.message
    assert error.hint


def test_a_syntax_error_hides_only_what_lies_under_its_own_key():
    text = "nane: a: b\nresources:\n  ports: [80\n  cpus: lots\nrun: |\n  a\nb\nnum_nodes: 0\njob:\n\tgrace: x"
    assert found(text) == [
        (1, "unknown-key"), (1, "yaml-syntax"), (3, "yaml-syntax"), (7, "yaml-syntax"), (8, "invalid-value"),
        (10, "tab-indentation"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    "text",
    [
        "envs:\n  DIR: a: b\nworkdir: $DIR\nrun: x: y\n",
        "job:\n  grace: &long a: b\nsetup: *long\nrun: x: y\n",
        "name: v\ntype: a: b\ninfra: local\nsize: a: b\n",
    ],
)
def test_what_was_set_aside_is_not_then_missed(text):
    assert [(each.span.line, each.code) for each in verdict(text).diagnostics] == [
        (2, "yaml-syntax"),
        (4, "yaml-syntax"),
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name:\xa0a\nrun: x\n", "not a plain one"),
        ("name:\xa0a\n\nrun: x\n", "not a plain one"),
        ("name:\xa0a\n\n# The job\nrun: x\n", "not a plain one"),
        ("```yaml\nrun: x\n```\n", "Markdown fence"),
        ("name: a\n<<<<<<< HEAD\nrun: x\n=======\nrun: y\n>>>>>>> theirs\n", "merge conflict"),
    ],
)
def test_what_pasting_left_is_named(text, words):
    assert words in only(text).hint


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", (None, "empty-file")),
        (b"# only a comment\n---\n", (None, "empty-file")),
        (b"\x7fELF\x02\x01\x01\0\0\0", (None, "binary-file")),
        ("name: a\nrun: café\n".encode("cp1252"), (2, "bad-encoding")),
        (b"- run: a\n", (1, "wrong-type")),
        (b"just words\n", (1, "wrong-type")),
        (b"run: *nowhere\n", (1, "unknown-alias")),
        (b"config: &loop {docker: *loop}\n", (1, "unknown-alias")),
        (b'run: "a\\0b"\n', (1, "invalid-value")),
    ],
)
def test_what_is_no_task_gets_one_error(content, expected):
    assert found(content) == [expected]


def test_a_tag_constructs_nothing(tmp_path):
    assert found(f"run: !!python/object/apply:os.mkdir ['{tmp_path}/made']\n") == [(1, "unsupported-tag")]
    assert not (tmp_path / "made").exists()
    assert task("name: !!str 123\n").name == "123"


def test_lines_are_counted_as_editors_count_them():
    error = only('run: "é世\u2028界\x85"\nnum_nodes: two\n')
    assert (error.span.line, error.span.column) == (2, 12)
