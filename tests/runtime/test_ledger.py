import json

import pytest

from skyiac.runtime.head.ledger import Ledger

RECORDS = [{"facts": [["number", str(number)]]} for number in range(4)]


@pytest.fixture
def path(tmp_path):
    ledger = Ledger(str(tmp_path / "ledger"))
    ledger.rewrite(RECORDS[:2])
    for record in RECORDS[2:]:
        ledger.append(record, may_use_reserve=False)
    return tmp_path / "ledger"


def read(path):
    ledger = Ledger(str(path))
    return [json.loads(text) for _, text in ledger.read()], ledger


def test_a_truncated_or_corrupt_ledger_never_reads_as_intact_with_other_content(path):
    lines = path.read_bytes().rstrip(b"\0")
    for index in range(len(lines) - 1):
        for content in (lines[:index], lines[:index] + bytes([lines[index] ^ 4]) + lines[index + 1 :] + b"\0"):
            path.write_bytes(content)
            records, ledger = read(path)
            assert (records, ledger.is_intact) == (RECORDS[: len(records)], False)


def test_a_torn_last_line_is_not_damage_and_is_overwritten(path):
    lines = path.read_bytes().rstrip(b"\0")
    path.write_bytes(lines + b'01234567 {"facts":[["' + b"x" * 200 + bytes(100))
    records, ledger = read(path)
    assert (records, ledger.is_intact) == (RECORDS, True)
    ledger.append(RECORDS[0], may_use_reserve=False)
    records, ledger = read(path)
    assert (records, ledger.is_intact) == ([*RECORDS, RECORDS[0]], True)
