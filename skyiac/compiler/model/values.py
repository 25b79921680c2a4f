"""Sizes, times, names and choices: each is parsed once, at the edge, from every spelling that SkyPilot takes."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, get_args

from skyiac.compiler.diagnostics import did_you_mean, listed
from skyiac.compiler.model.base import BadValueError, JsonSchema, Model, Parsed, Shorthand, Value

NUMBER = r"([0-9]{1,15}(?:\.[0-9]{0,15})?|\.[0-9]{1,15})"

_LONGEST_VALUE = 255
_SIZE_UNIT = "([KkMmGgTtPp][BbIi])"
_MEMORY = rf"{NUMBER} ?(?:{_SIZE_UNIT}?(\+)?|(x))"
_SIZE = rf"{NUMBER} ?{_SIZE_UNIT}?"
_DURATION = rf"(?:{NUMBER} ?[smhdwSMHDW] ?)+|{NUMBER}"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_NAME = "[a-zA-Z0-9]+(?:[._-]{1,2}[a-zA-Z0-9]+)*"


def plain_number(number: float) -> int | float:
    """Return a whole number as an `int`: 4 for 4.0."""
    return int(number) if number == int(number) else number


def match(pattern: str, value: object, problem: str, hint: str) -> re.Match[str]:
    """Match `pattern` against the whole of a text or a number, or raise `BadValueError`."""
    is_scalar = isinstance(value, str | int | float) and not isinstance(value, bool)
    if is_scalar and len(str(value)) <= _LONGEST_VALUE and (found := re.fullmatch(pattern, str(value).strip())):
        return found
    raise BadValueError(problem, hint)


def number_or(pattern: str, *examples: object) -> JsonSchema:
    return {"type": ["number", "string"], "minimum": 0, "pattern": f"^(?:{pattern})$", "examples": list(examples)}


@dataclass(frozen=True)
class Quantity(Value):
    """An exact amount, or with `at_least` a lower bound."""

    amount: float
    at_least: bool = False

    def admits(self, offered: float) -> bool:
        return offered >= self.amount if self.at_least else offered == self.amount

    def __str__(self) -> str:
        return f"{plain_number(self.amount)}{'+' if self.at_least else ''}"


@dataclass(frozen=True)
class Memory(Value):
    """Memory in GiB: exact, a lower bound, or a lower bound for each CPU."""

    gib: float
    at_least: bool = False
    per_cpu: bool = False

    def for_cpus(self, cpus: float) -> Quantity:
        """Return the GiB that a node with so many CPUs needs."""
        return Quantity(self.gib * cpus, at_least=True) if self.per_cpu else Quantity(self.gib, self.at_least)

    def __str__(self) -> str:
        return f"{plain_number(self.gib)}{'x' if self.per_cpu else '+' if self.at_least else ''}"


def _positive(amount: float) -> float:
    if amount <= 0:
        raise BadValueError("must be above 0", "raise it, or leave it out for the default")
    return amount


def to_gib(number: str, unit: str | None) -> float:
    """Convert a size to GiB. Every unit is a power of 1024, as in SkyPilot."""
    return _positive(float(number) * 1024.0 ** ("kmgtp".index(unit[0].lower()) - 2 if unit else 0))


def _unit_hint(value: object) -> str:
    if found := re.fullmatch(rf"{NUMBER} ?([KMGTP])(?:IB)?(\+?)", str(value).upper()):
        return f"did you mean `{found[1]}{found[2]}B{found[3]}`?"
    return "the units are MB, GB and TB, or Mi, Gi and Ti; a bare number is in GB"


def parse_cpus(value: object) -> Quantity:
    millis = re.fullmatch("([0-9]{1,9})m", str(value))
    hint = f"did you mean `{plain_number(int(millis[1]) / 1000)}`?" if millis else "write `4`, or `4+` for at least 4"
    found = match(rf"{NUMBER}(\+)?", value, "must be a number of CPUs", hint)
    return Quantity(_positive(float(found[1])), bool(found[2]))


def parse_memory(value: object) -> Memory:
    found = match(_MEMORY, value, "must be a size such as `16`, `16GB+` or `4x`", _unit_hint(value))
    return Memory(to_gib(found[1], found[2]), bool(found[3]), bool(found[4]))


def parse_gib(value: object) -> float:
    found = match(_SIZE, value, "must be a size such as `100`, `100GB` or `1Ti`", _unit_hint(value))
    return to_gib(found[1], found[2])


def _parse_volume_gib(value: object) -> int:
    """Parse a volume's size. It is rounded up, since it is the least that the volume must hold."""
    gib = parse_gib(value)
    if gib < 1:
        raise BadValueError("must be at least 1Gi", "write `1Gi`")
    return math.ceil(gib)


def _parse_whole_gib(value: object) -> int:
    gib = _parse_volume_gib(value)
    if gib != parse_gib(value):
        raise BadValueError("must be a whole number of GB", f"write `{gib}GB`")
    return gib


def parse_seconds(value: object, bare_unit: str = "s") -> float:
    text = match(_DURATION, value, "must be a time such as `90s`, `30m` or `2h`", "the units are s, m, h, d and w")[0]
    parts = re.findall(f"{NUMBER} ?([a-z]?)", text.lower())
    return sum(float(number) * _SECONDS[unit or bare_unit] for number, unit in parts)


def _parse_name(value: object) -> str:
    if not isinstance(value, str):
        raise BadValueError("must be text", "put it in quotes")
    if len(value) > _LONGEST_VALUE:
        raise BadValueError(f"must have at most {_LONGEST_VALUE} characters", "shorten it")
    if not re.fullmatch(_NAME, value):
        hint = f"try `{to_name(value) or 'train'}`"
        raise BadValueError("must be ASCII letters and digits, joined by `-`, `_` or `.`", hint)
    return value


def to_name(text: str) -> str | None:
    """Return the valid name nearest to `text`."""
    unaccented = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return "-".join(re.findall(_NAME, unaccented)) or None


def choice(options: Any, *, any_case: bool = False, aliases: Mapping[str, str] | None = None) -> Parsed:
    """Accept one word of a `Literal` or a tuple. A word that is merely near one is an error, never coerced."""
    words: tuple[str, ...] = options if isinstance(options, tuple) else get_args(options)
    spellings = {**{word: word for word in words}, **(aliases or {})}
    fold: Callable[[str], str] = str.lower if any_case else str
    folded = {fold(spelling): word for spelling, word in spellings.items()}

    def parse(value: object) -> str:
        if isinstance(value, str) and fold(value) in folded:
            return folded[fold(value)]
        allowed = f"must be {listed(words)}"
        raise BadValueError(allowed, did_you_mean(str(value), words) or f"write one of them, such as `{words[0]}`")

    if not any_case:
        return Parsed(parse, {"enum": list(spellings)})
    caseless = "|".join(re.sub("[a-z]", lambda letter: f"[{letter[0].upper()}{letter[0]}]", word) for word in folded)
    return Parsed(parse, {"anyOf": [{"enum": list(words)}, {"type": "string", "pattern": f"^(?:{caseless})$"}]})


def one_or_more(schema: JsonSchema) -> Shorthand:
    """Accept a list, or its only item alone."""
    return Shorthand(lambda value: value if isinstance(value, tuple) else (value,), schema)


def text_means(key: str) -> Shorthand:
    """Accept a map, or the value of its main key alone."""

    def expand(value: object) -> object:
        if not isinstance(value, str | dict | Model):
            is_scalar = isinstance(value, int | float)
            raise BadValueError("must be text or a map", "put it in quotes" if is_scalar else f"give one `{key}`")
        return {key: value} if isinstance(value, str) else value

    return Shorthand(expand, {"type": "string"})


def free_form(value: object) -> Any:
    """Convert data that skyiac passes on without reading it to plain dicts and lists."""
    if isinstance(value, dict):
        return {name: free_form(item) for name, item in value.items()}
    return [free_form(item) for item in value] if isinstance(value, tuple | list) else value


def _parse_map(value: object) -> Any:
    if not isinstance(value, dict):
        raise BadValueError("must be a map", "write `key: value` lines, indented under it")
    return free_form(value)


Cpus = Annotated[Quantity, Parsed(parse_cpus, number_or(rf"{NUMBER}\+?", 4, "4+"))]
MemorySize = Annotated[Memory, Parsed(parse_memory, number_or(_MEMORY, 32, "32+", "512MB", "4x"))]
Gib = Annotated[float, Parsed(parse_gib, number_or(_SIZE, 64, "64GB"))]
WholeGib = Annotated[int, Parsed(_parse_whole_gib, number_or(_SIZE, 100, "1TB"))]
VolumeGib = Annotated[int, Parsed(_parse_volume_gib, number_or(_SIZE, "100Gi"))]
DURATION = number_or(_DURATION, "90s", "2h")
Seconds = Annotated[float, Parsed(parse_seconds, DURATION)]
TimeLimit = Annotated[float, Parsed(lambda value: _positive(parse_seconds(value)), DURATION)]
Name = Annotated[str, Parsed(_parse_name, {"type": "string", "pattern": f"^{_NAME}$"})]
Texts = Annotated[tuple[str, ...], one_or_more({"type": "string"})]
FreeMap = Annotated[dict[str, Any], Parsed(_parse_map, {"type": "object"})]
Anything = Annotated[Any, Parsed(free_form, {})]
