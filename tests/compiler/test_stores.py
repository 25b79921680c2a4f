from skyiac.compiler.stores import with_access_hint
from skyiac.errors import SkyiacError


def test_a_refusal_names_the_credentials_of_each_store_once():
    hint = with_access_hint(SkyiacError("bucket-refused", "cannot list it"), ["r2", "gcs", "r2"]).hint
    assert hint.startswith("give the task R2_ACCESS_KEY_ID and R2_SECRET_ACCESS_KEY, or GOOGLE_CREDENTIALS under")


def test_other_errors_and_hints_are_kept():
    for error in (SkyiacError("bucket-missing", "there is none"), SkyiacError("bucket-refused", "no", "set it")):
        assert with_access_hint(error, ["s3"]) is error
