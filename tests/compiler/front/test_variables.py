import io
import json

import pytest

from skyiac.cli.diagnostics import annotation, render
from tests.support.front import found, loaded, only, refusal, task, verdict

CANARY = "c4nary-v4lue"


@pytest.mark.parametrize(
    ("typed", "in_skypilot"),
    [("1.10", "1.1"), ("012", "10"), ("no", "False"), ("true", "True"), ("12:30", "750"), ("1_000", "1000")],
)
def test_an_env_reaches_the_job_as_typed_with_a_note(typed, in_skypilot):
    result = loaded(f"envs:\n  V: {typed}")
    assert result.tasks[0].envs == {"V": typed}
    assert [d.code for d in result.diagnostics] == ["env-as-typed"]
    assert f"`{in_skypilot}`" in result.diagnostics[0].message


@pytest.mark.parametrize("typed", ["1e-4", "089", "2024-01-31", "3", "0.5", "True"])
def test_no_note_where_skypilot_agrees(typed):
    result = loaded(f"envs:\n  V: {typed}")
    assert (result.tasks[0].envs, result.diagnostics) == ({"V": typed}, ())


def test_a_list_is_passed_as_typed_with_a_warning():
    result = loaded("envs:\n  V: [1,  b]")
    assert (result.tasks[0].envs, result.diagnostics[0].code) == ({"V": "[1,  b]"}, "env-not-text")


def test_a_bare_section_is_as_good_as_none():
    assert task("envs:\nsecrets:\nresources:\nfile_mounts:\nrun: x") == task("run: x")


def test_an_unset_env_passes_validate_and_stops_a_deployment():
    text = "envs:\n  STORE:\nfile_mounts:\n  /a: {name: b, store: $STORE}"
    assert verdict(text).is_ok(strict=True)
    assert verdict(text).tasks[0]["envs"] == {"STORE": None}
    (error,) = refusal(loaded, text)
    assert (error.code, error.span.line, "--env STORE=" in error.hint) == ("unset-env", 2, True)
    assert task(text, envs={"STORE": "gcs"}).buckets[0].store == "gcs"


@pytest.mark.parametrize("name", ["HF_TOKEN", "WANDB_API_KEY", "PGPASSWORD", "db_password"])
def test_an_env_named_like_a_credential_is_a_secret(name):
    text = f"envs:\n  {name}: {CANARY}\n  TOKENIZER: bpe"
    result = loaded(text)
    assert (result.tasks[0].envs, result.tasks[0].secrets) == ({"TOKENIZER": "bpe"}, (name,))
    assert result.secrets == {name: CANARY}
    assert only(text, "note").code == "env-as-secret"
    assert verdict(text).tasks[0]["envs"] == {name: None, "TOKENIZER": "bpe"}


def test_a_secret_flag_satisfies_an_env_and_an_env_flag_leaves_a_secret_secret():
    result = loaded("envs: {A: }\nsecrets: {B: , C: }", secrets={"A": "1"}, envs={"B": "2"})
    assert (result.tasks[0].envs, result.secrets) == ({}, {"A": "1", "B": "2", "C": None})
    assert result.tasks[0].span("secrets", "C").line == 2


def test_references_to_skypilots_secrets_are_secrets_without_values():
    result = loaded("secrets: ['secrets:A', 'secrets:workspace.B']\nmanaged_secrets: [personal.C]")
    assert result.secrets == {"A": None, "B": None, "C": None}


def test_a_registry_login_is_whole():
    assert "SKYPILOT_DOCKER_SERVER" in only("envs: {SKYPILOT_DOCKER_USERNAME: a, SKYPILOT_DOCKER_PASSWORD: b}").message


def test_variables_are_filled_into_keys_and_values_once(monkeypatch):
    monkeypatch.setenv("FROM_SHELL", "wrong")
    result = loaded("""
        envs: {SIZE: 7b, INDIRECT: $SIZE, QUOTE: '"\\', EMPTY: ""}
        workdir: ./$SIZE
        file_mounts:
          /m/${SIZE}x: ./$INDIRECT/$QUOTE/$FROM_SHELL/${EMPTY:-fallback}
        volumes: {/v: vol-$SIZE}
        run: echo $SIZE
    """)
    (filled,) = result.tasks
    assert (filled.workdir, filled.volumes[0].name, filled.run) == ("./7b", "vol-7b", "echo $SIZE")
    assert (filled.copies[0].path, filled.copies[0].source) == ("/m/7bx", './$SIZE/"\\/$FROM_SHELL/fallback')
    assert {d.code for d in result.diagnostics} == {"unknown-variable", "variable-default", "env-not-expanded"}


def test_keys_that_become_equal_are_duplicates():
    assert found("envs: {A: a}\nfile_mounts:\n  /a: x\n  /$A: y") == [(4, "duplicate-key")]


def test_a_secret_is_never_filled_into_the_task():
    text = f"secrets: {{KEY: {CANARY}}}\nworkdir: {{url: 'https://$KEY@example.com/a'}}\n"
    assert task(text).workdir.url == "https://${KEY}@example.com/a"
    (error,) = refusal(loaded, text + "file_mounts: {/a: {name: $KEY}}")
    assert (error.code, error.span.line) == ("secret-in-plan", 3)


def test_a_secret_is_in_no_repr_or_dump():
    result = loaded(f"envs: {{HF_TOKEN: {CANARY}}}\nsecrets: {{A: {CANARY}}}", secrets={"B": CANARY})
    (loaded_task,) = result.tasks
    assert CANARY not in repr(result) + loaded_task.model_dump_json() + json.dumps(loaded_task.node.data())


@pytest.mark.parametrize(
    "text",
    [
        "envs:\n  HF_TOKEN: @\n",
        "envs: {HF_TOKEN: @, 9x: 1}\n",
        "envs: {HF_TOKEN: 'a, b: @', 9x: 1}\n",
        "envs: {HF_TOKEN:@}\n",
        "envs:\n  - HF_TOKEN=@\n",
        "envs: [HF_TOKEN=@]\n",
        "envs:\n  FLAGGED: @\n  FLAGGED: @2\n",
        "envs:\n  FLAGGED: @: x\n",
        "secrets:\n  mine: @\n  mine: @2\n",
        "secrets:\n  mine: @: x\n",
        'secrets:\n  mine: "@\nrun: x\n',
        "secrets:\n  mine: *@\n",
        "secrets:\n  mine: !@\n",
        "secrets:\n  mine: [@]\n",
        "secrets:\n\tmine: @\n",
        "secrets:\n  mine:@\n",
        "secrets:\n  a: b\n  mine=@\n  c: d\n",
        "secrets:\n    a: b\n  mine: @\n",
        "secrets:\n  key: |\n      first\n    @: x\n",
        "secrets:\n- mine=@\n",
        "secrets:\nMINE: @\n",
        "secrets: @\n",
        "secrets: {mine: @}\nsecrets: {}\n",
        "secret: {mine: @}\n",
        "{secrets: {mine: @}, num_nodes: 0}\n",
        '{"secrets": {"mine": "@"}, "num_nodes": 0}\n',
        "secrets: {mine: &a @}\nnum_nodes: *a\n",
        "nme: &a @\nsecrets: {mine: *a}\n",
        "secrets: {mine: @}\nrun: curl -u @\nrun: x\n",
        "HF_TOKEN: @\n",
        "MINE=@\n",
        "run: x\nHF_TOKEN=@: y\n",
        "run: [export HF_TOKEN=@]\n",
        "workdir: https://me:@@example.com/a.git\n".replace("@@", "@\0"),
    ],
)
def test_no_diagnostic_shows_a_secret(text):
    diagnostics = verdict(text.replace("@", CANARY).replace("\0", "@"), secrets={"FLAGGED": "x"}).diagnostics
    assert diagnostics
    for diagnostic in diagnostics:
        shown = render(diagnostic, io.StringIO()) + annotation(diagnostic) + json.dumps(diagnostic.to_json())
        assert CANARY not in shown + repr(diagnostic)


def test_the_files_text_is_shown_without_its_secrets():
    text = "secrets:\n  # OLD: c4nary\n  A: |\n    # x\n  B: # yours\nenvs: {N: 1}\n"
    assert loaded(text).shown_text == "secrets:\n  *************\n  A: *\n    ***\n  B: # yours\nenvs: {N: 1}\n"


def test_masking_leaves_the_rest_of_a_line_in_braces():
    shown = render(only("envs: {HF_TOKEN: abc, 9x: 1}"), io.StringIO())
    assert "envs: {HF_TOKEN: ***, 9x: 1}" in shown
