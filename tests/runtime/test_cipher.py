import pytest
from hypothesis import given
from hypothesis import strategies as st

from skyiac.runtime.head.cipher import SecretsCipher


@pytest.fixture(scope="module")
def cipher(tmp_path_factory):
    return SecretsCipher(str(tmp_path_factory.mktemp("vault") / "key"))


@given(secrets=st.dictionaries(st.text(), st.text(max_size=300)), position=st.integers(0))
def test_secrets_decrypt_unless_any_byte_was_changed(cipher, secrets, position):
    encrypted = bytearray(cipher.encrypt(secrets))
    assert cipher.decrypt(bytes(encrypted)) == secrets
    encrypted[position % len(encrypted)] ^= 1
    with pytest.raises(ValueError, match="is not the key"):
        cipher.decrypt(bytes(encrypted))


def test_no_part_of_the_key_stream_is_used_twice(cipher):
    encrypted = cipher.encrypt({"A": "x" * 1000}) + cipher.encrypt({"A": "x" * 1000})
    pieces = [encrypted[start : start + 8] for start in range(len(encrypted) - 8)]
    assert len(set(pieces)) == len(pieces)
