import pytest
from hypothesis import given
from hypothesis import strategies as st

from skyiac.runtime.head.vault import Vault


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    return Vault(str(tmp_path_factory.mktemp("vault") / "key"))


@given(secrets=st.dictionaries(st.text(), st.text(max_size=300)), position=st.integers(0))
def test_what_is_sealed_comes_back_unless_any_byte_was_changed(vault, secrets, position):
    sealed = bytearray(vault.seal(secrets))
    assert vault.unseal(bytes(sealed)) == secrets
    sealed[position % len(sealed)] ^= 1
    with pytest.raises(ValueError, match="is not the key"):
        vault.unseal(bytes(sealed))


def test_no_part_of_the_key_stream_is_used_twice(vault):
    sealed = vault.seal({"A": "x" * 1000}) + vault.seal({"A": "x" * 1000})
    pieces = [sealed[start : start + 8] for start in range(len(sealed) - 8)]
    assert len(set(pieces)) == len(pieces)
