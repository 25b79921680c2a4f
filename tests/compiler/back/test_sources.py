import pytest

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.lowering import compile_cluster
from skyiac.compiler.placement import World
from skyiac.loader.tasks import load
from skyiac.targets.local.compile import LocalFacts


@pytest.fixture
def compiled(tmp_path):
    def compile_text(text, **world):
        (tmp_path / "t.yaml").write_text(f"resources: {{infra: local}}\n{text}")
        return compile_cluster(
            load("t.yaml", cwd=tmp_path), "c", World(facts={"local": LocalFacts(8, 32, {})}, **world)
        )

    return compile_text


def test_each_bucket_says_whose_it_is_and_which_identity_reaches_it(compiled):
    result = compiled("file_mounts: {/a: gs://data/set/, ~/b: {name: mine}}\nsecrets: {AWS_ACCESS_KEY_ID: canary}")
    assert [each.message for each in result.diagnostics if each.code == "bucket"] == [
        "gs://data/set is borrowed; the nodes reach it with your credential files, which they read in place",
        "s3://mine is borrowed if it exists, and otherwise made, and kept after `down`; "
        "the nodes reach it with the task's AWS_ACCESS_KEY_ID",
    ]
    assert result.plan.secrets == ("AWS_ACCESS_KEY_ID",)
    assert "canary" not in result.plan.canonical()


def test_a_bucket_that_is_named_by_its_url_is_never_deleted(compiled):
    (bucket,) = compiled("file_mounts: {/a: {source: 'r2://theirs', persistent: false}}").plan.sources.buckets
    assert (bucket.may_create, bucket.persistent) == (False, True)


def test_a_cached_mounts_own_settings_beat_its_preset(compiled):
    mount = "{source: 's3://b', mode: MOUNT_CACHED, type: DATASET_RO, config: {mount_cached: {transfers: 3}}}"
    (bucket,) = compiled(f"file_mounts: {{/a: {mount}}}").plan.sources.buckets
    assert {"--transfers=3", "--read-only=true", "--vfs-cache-mode=full"} <= set(bucket.flags)


@pytest.mark.parametrize(
    ("url", "why"),
    [("oci://b", "cannot reach the store `oci`"), ("s3://a,b:c", "names no"), ("s3://b/../c", "names no")],
)
def test_a_bucket_out_of_reach_is_refused_on_its_line(compiled, url, why):
    with pytest.raises(InvalidInputError, match=f"t.yaml:2.*{why}"):
        compiled(f"file_mounts: {{/a: '{url}'}}")


def test_a_source_gets_only_the_variables_that_it_may_need(compiled):
    text = """
workdir: {url: 'https://example.com/r.git', ref: main}
file_mounts: {f: 'https://example.com/f?key=${KEY}'}
envs: {AWS_REGION: here, LR: '1'}
secrets: {KEY: canary, GIT_TOKEN: canary, OTHER: canary}
"""
    result = compiled(text)
    assert (result.plan.sources.envs, result.plan.sources.secrets) == ({"AWS_REGION": "here"}, ("GIT_TOKEN", "KEY"))
    assert "canary" not in result.plan.canonical()
    assert "moving-ref" in [each.code for each in result.diagnostics]
