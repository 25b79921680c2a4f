import copy

import pytest
import yaml

from skyiac.targets.kubernetes.compile.patch import patched


@pytest.mark.parametrize(
    ("base", "patch", "result"),
    [
        ("{a: {b: 1, c: 2}}", "{a: {c: 3, d: 4}}", "{a: {b: 1, c: 3, d: 4}}"),
        ("{a: {b: 1, c: 2}}", "{a: {b: null}, e: {f: null}}", "{a: {c: 2}, e: {}}"),
        (
            "{env: [{name: A, value: a}, {name: B, value: b}]}",
            "{env: [{name: C, value: c}, {name: A, value: x}]}",
            "{env: [{name: A, value: x}, {name: B, value: b}, {name: C, value: c}]}",
        ),
        (
            "{volumeMounts: [{name: v, mountPath: /a}]}",
            "{volumeMounts: [{name: v, mountPath: /b}, {mountPath: /a, readOnly: true}]}",
            "{volumeMounts: [{name: v, mountPath: /a, readOnly: true}, {name: v, mountPath: /b}]}",
        ),
        ("{tolerations: [{key: a}]}", "{tolerations: [{key: b}, {key: a}]}", "{tolerations: [{key: a}, {key: b}]}"),
        ("{args: [a, b]}", "{args: [c, c]}", "{args: [c, c]}"),
        ("{volumes: [{name: a}, {name: b}]}", "{volumes: [{name: a, $patch: delete}]}", "{volumes: [{name: b}]}"),
        ("{volumes: [{name: a}]}", "{volumes: [{$patch: replace}, {name: b}]}", "{volumes: [{name: b}]}"),
        ("{a: {b: 1}, c: {d: 1}}", "{a: {$patch: replace, e: 2}, c: {$patch: delete}}", "{a: {e: 2}}"),
    ],
)
def test_merging(base, patch, result):
    given = yaml.safe_load(base), yaml.safe_load(patch)
    before = copy.deepcopy(given)
    assert patched(*given) == yaml.safe_load(result)
    assert given == before
