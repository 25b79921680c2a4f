import os

import pytest

from skyiac.engine import finder
from skyiac.engine.events import Message
from skyiac.engine.failures import explain_failure, redact
from skyiac.errors import SkyiacError
from skyiac.home import skyiac_home


def _program(path, script="exit 0"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def bare_path(tmp_path, monkeypatch):
    monkeypatch.delenv("SKYIAC_PULUMI", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path / "bin"


def test_the_engine_is_the_named_one_else_on_path_else_cached(bare_path, tmp_path, monkeypatch):
    cached = _program(skyiac_home() / "engine/bin/pulumi")
    assert finder.find_engine() == cached
    on_path = _program(bare_path / "pulumi")
    assert finder.find_engine() == on_path
    monkeypatch.setenv("SKYIAC_PULUMI", str(named := _program(tmp_path / "other")))
    assert finder.find_engine() == named
    monkeypatch.setenv("SKYIAC_PULUMI", str(tmp_path / "missing"))
    with pytest.raises(SkyiacError, match=r"SKYIAC_PULUMI is .*missing"):
        finder.find_engine()


def test_with_no_source_in_reach_the_error_names_each_and_the_way_by_hand(bare_path, monkeypatch):
    _program(bare_path / "micromamba", "echo 'could not resolve host' >&2; exit 1")
    monkeypatch.setattr(finder, "_OFFICIAL_INSTALLER", "http://127.0.0.1:1/install.sh")

    with pytest.raises(SkyiacError, match=r"(?s)conda-forge: could not resolve host; Pulumi: .*install Pulumi"):
        finder.find_engine()
    assert os.listdir(skyiac_home() / "engine") == ["lock"]


def test_what_the_engine_says_never_quotes_a_secret():
    quoting = Message("error", "urn:pulumi:s::p::a:b:C::thing", 'cannot use "line\\none" or line\none')
    violation = Message("error", None, "resource x violates plan: properties changed: =~secrets[{stored-value}]")

    assert explain_failure("s", "", [quoting], ["line\none"]).message == 'thing: cannot use "[secret]" or [secret]'
    assert "stored-value" not in str(explain_failure("s", "", [violation], []))


def test_a_failed_step_is_the_cause_and_not_the_steps_that_it_cut_off():
    failed = Message("error", "urn:pulumi:s::p::a:b:C::head", "no Docker\nhelp: install it")
    cut_off = Message("error", "urn:pulumi:s::p::a:b:D::job", "expected resource operations for job but none were seen")

    assert str(explain_failure("s", "", [failed, cut_off], [])) == "head: no Docker\nhelp: install it"
    assert explain_failure("s", "", [cut_off], []).code == "plan-violated"


def test_an_error_of_skyiacs_plugin_keeps_its_code_and_a_shortage_hides_no_worse_one():
    def explain(*texts):
        errors = [Message("error", f"urn:pulumi:s::p::a:b:C::node-{rank}", text) for rank, text in enumerate(texts)]
        error = explain_failure("s", "", errors, [])
        return error.code, str(error)

    sold_out, stuck = "sold out\nhelp: wait\ncode: no-capacity", "left behind\ncode: cleanup-failed"

    assert explain(sold_out, sold_out) == ("no-capacity", "node-0: sold out\nnode-1: sold out\nhelp: wait")
    assert explain(sold_out, stuck) == ("cleanup-failed", "node-0: sold out\nnode-1: left behind")
    assert explain("another plugin's", stuck) == ("engine-failed", "node-0: another plugin's\nnode-1: left behind")


@pytest.mark.parametrize("secret", ["no", "e", "code", "help", "line one\ncode: two"])
def test_a_secret_is_hidden_and_never_hides_the_code(secret):
    text = redact(f"full: {secret}\nhelp: wait\ncode: no-capacity", [secret])

    error = explain_failure("train", "", [Message("error", "urn::a::b::vm", text)], [secret])

    assert (error.code, error.message, error.hint) == ("no-capacity", "vm: full: [secret]", "wait")
