"""Kubernetes' strategic merge, which applies `pod_config` to the pod that skyiac generates."""

from typing import Any

from skyiac.targets.kubernetes.pod_merge import POD_MERGE_KEYS, POD_REPLACED_LISTS


def patched(base: Any, patch: Any, field: str = "") -> Any:
    """Apply a patch. Maps merge, and a null removes a key. Lists merge by their items' key, or else are joined.

    `$patch: replace` in a map or a list, and `$patch: delete` in a map or an item, work as in `kubectl patch`.
    """
    if isinstance(patch, dict):
        kept = dict(base) if isinstance(base, dict) and patch.get("$patch") != "replace" else {}
        for name, value in patch.items():
            if value is None or _directive(value) == "delete":
                kept.pop(name, None)
            elif name != "$patch":
                kept[name] = patched(kept.get(name), value, name)
        return kept
    if not isinstance(patch, list) or field in POD_REPLACED_LISTS:
        return patch
    is_replaced = not isinstance(base, list) or {"$patch": "replace"} in patch
    items = [] if is_replaced else list(base)
    for item in patch:
        if item != {"$patch": "replace"}:
            _merge_item(items, item, POD_MERGE_KEYS.get(field))
    return items


def _merge_item(items: list[Any], item: Any, key: str | None) -> None:
    def identity(each: Any) -> Any:
        return each[key] if isinstance(each, dict) and key in each else each

    index = next((index for index, each in enumerate(items) if identity(each) == identity(item)), len(items))
    items[index : index + 1] = [] if _directive(item) == "delete" else [patched(next(iter(items[index:]), None), item)]


def _directive(value: Any) -> Any:
    return value.get("$patch") if isinstance(value, dict) else None
