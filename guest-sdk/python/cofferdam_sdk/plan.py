"""How a node declares what it will do."""

from difflib import get_close_matches

from .types import Type


class PlanError(Exception):
    """A mistake in the job. `path` is the keys and indexes of the setting at fault in the node's config."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = [str(key) for key in path]


class Plan:
    """The columns that a node is offered, and its declarations about them."""

    def __init__(self, columns: dict[str, Type]) -> None:
        self.input = columns
        self.reads: dict[str, Type] = {}
        self.writes: dict[str, Type] = {}
        self.drops: list[str] = []
        self.may_filter = False
        self.may_fan_out = False
        self.is_deterministic = True

    def type_of(self, name: str) -> Type:
        if name not in self.input:
            raise PlanError(f"there is no column `{name}`; the choices are {', '.join(self.input)}{self.guess(name)}")
        return self.input[name]

    def guess(self, name: str) -> str:
        """The nearest column's name, for the end of a message."""
        return "".join(
            f" (did you mean `{near}`?)" for near in get_close_matches(name, self.input | self.writes, 1, 0.75)
        )

    def read(self, name: str, expected: str | Type | None = None) -> None:
        """Asks for a column. Those that are not asked for never enter the node's memory."""
        found = self.reads[name] = self.type_of(name)
        if expected is not None and found != Type.of(expected):
            raise PlanError(f"column `{name}` is {found}, not {expected}; cast it in a `set` node")

    def write(self, name: str, column: str | Type) -> None:
        """Declares an output column. It is appended, or replaces the column of that name, which is then read."""
        self.writes[name] = Type.of(column)
        if name in self.input:
            self.read(name)

    def drop(self, name: str) -> None:
        """Leaves an input column out of the output."""
        self.type_of(name)
        self.drops.append(name)

    def filters(self) -> None:
        """Declares that a row may give no output."""
        self.may_filter = True

    def fans_out(self) -> None:
        """Declares that a row may give several."""
        self.may_fan_out = True

    def nondeterministic(self) -> None:
        """Declares that the same row may give different results."""
        self.is_deterministic = False
