"""Files that are past a limit, each with the code of its refusal."""

MIB = 1024 * 1024


def doubling(first, step, times):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} {step.format(a=f'*a{n}')}\n" for n in range(times))


PAST_A_LIMIT = {
    "long": ("file-too-large", "run: " + "x" * MIB),
    "nested lists": ("too-deep", "[" * (MIB - 1)),
    "nested blocks": ("too-deep", "- " * 100_000),
    "nested by aliases": ("too-deep", doubling("[x]", "[{a}]", 70)),
    "aliased lists": ("too-many-nodes", doubling("[x, x]", "[{a}, {a}, {a}, {a}]", 30)),
    "merged maps": ("too-many-nodes", doubling("{k: v}", "{{<<: [{a}, {a}]}}", 30)),
    "aliased text": ("too-many-nodes", f"a: &a {'x' * 500_000}\nb: [{'*a,' * 50_000}]"),
    "many values": ("too-many-nodes", "[" + "a," * 500_000 + "]"),
}
