"""Column types, spelled as in a job file."""

from __future__ import annotations

import re
import reprlib
from dataclasses import dataclass

INTEGERS = {
    **{f"int{bits}": range(-(1 << bits - 1), 1 << bits - 1) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": range(1 << bits) for bits in (8, 16, 32, 64)},
}
CLOCKS = [kind + unit for kind in ("time", "duration", "timestamp", "timestamptz") for unit in ("", "_ns")]
_PLAIN = ["bool", *INTEGERS, "float32", "float64", "string", "binary", "date", *CLOCKS, "json"]


@dataclass(frozen=True)
class Type:
    kind: str
    sizes: tuple[int, ...] = ()
    """A decimal's precision and scale, or a vector's length."""
    children: tuple[Field, ...] = ()
    """A list's item, or a struct's members."""
    source: str = ""
    """The source's name for an opaque type."""

    def __str__(self) -> str:
        if self.kind == "list":
            return f"list<{self.children[0].type}>"
        if self.kind == "struct":
            return f"struct<{', '.join(f'{child.name}: {child.type}' for child in self.children)}>"
        arguments = self.source or ",".join(map(str, self.sizes))
        return f"{self.kind}({arguments})" if arguments else self.kind

    @staticmethod
    def of(text: str | Type) -> Type:
        """Reads `int64`, `decimal(10,2)`, `list<string>` and so on."""
        if isinstance(text, Type):
            return text
        text = text.strip()
        if text in _PLAIN:
            return Type(text)
        if found := re.fullmatch(r"(decimal)\((\d+), *(\d+)\)", text) or re.fullmatch(r"(vector)\((\d+)\)", text):
            return Type(found[1], tuple(map(int, found.groups()[1:])))
        if found := re.fullmatch(r"opaque\((.*)\)", text):
            return Type("opaque", source=found[1])
        if found := re.fullmatch(r"list<(.*)>", text):
            return Type("list", children=(Field("item", Type.of(found[1])),))
        if found := re.fullmatch(r"struct<(.*)>", text):
            members = (member.partition(":") for member in _split_members(found[1]))
            return Type("struct", children=tuple(Field(name.strip(), Type.of(rest)) for name, _, rest in members))
        choices = ", ".join([*_PLAIN, "decimal(P,S)", "vector(N)", "list<T>", "struct<name: T>", "opaque(NAME)"])
        raise ValueError(f"there is no type `{text}`; the choices are {choices}")


@dataclass(frozen=True)
class Field:
    name: str
    type: Type


class Misfit(ValueError):
    """A value that its column cannot hold exactly. The message is why its row is dirty."""


excerpt = reprlib.Repr(maxstring=80, maxother=80, maxlong=80).repr


def misfit(value: object, column: Type | str, remedy: str = "") -> Misfit:
    return Misfit(f"{excerpt(value)} does not fit {column}{remedy and '; ' + remedy}")


def _split_members(text: str) -> list[str]:
    members, depth = [""], 0
    for character in text:
        depth += (character in "(<") - (character in ")>")
        if character == "," and depth == 0:
            members.append("")
        else:
            members[-1] += character
    return members
