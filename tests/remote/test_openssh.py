import os
import shlex
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from skyiac.remote.openssh import SshAddress, for_any_shell


@settings(max_examples=40)
@given(st.text(st.sampled_from("a \n\t'\"\\$`!%()*;#é-0")))
def test_a_word_survives_the_login_shell(word):
    command = for_any_shell(shlex.join(["printf", "%s", word]))
    assert not {"\n", "!"} & set(command)  # tcsh would stumble on either.
    assert subprocess.check_output(["sh", "-c", command]) == os.fsencode(word)


def test_an_address_comes_back_from_the_state_whose_numbers_are_floats():
    address = SshAddress("worker", "me", 2222, host_keys=("* key",), jump=SshAddress("head", private_key="canary"))
    assert SshAddress.from_json(address.to_json() | {"port": 2222.0, "added_later": 1}) == address
    assert "canary" not in repr(address)
