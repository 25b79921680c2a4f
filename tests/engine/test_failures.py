import pytest

from skyiac.engine.events import Message
from skyiac.engine.failures import explain_failure, redact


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
