"""An `Encoder` says in one place how raw columns become inputs: for training, scoring and each export."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from guagua_py.arrays import Array
from guagua_py.data.rows.batch import Features
from guagua_py.errors import ConfigError, listing, quoted

MAX_DEVIATIONS = 1e6
"""No training row lies this far out. The bound keeps a wild new row from overflowing."""


class OnnxBuilder(Protocol):
    """Values in the graph are known by name."""

    dtype: str
    """The model computes in this type."""

    def number_input(self, name: str, width: int = 1) -> str: ...

    def column_input(self, name: str, offset: float) -> str:
        """Declare a column of numbers, and return its values less the offset."""

    def text_input(self, name: str) -> str: ...

    def op(self, kind: str, *operands: str | Array | float, **attributes: Any) -> str: ...

    def as_numbers(self, value: str) -> str: ...


class PmmlBuilder(Protocol):
    """An expression is an XML element, which encoders only pass on."""

    dtype: str
    """The model computes in this type."""

    def number_field(self, name: str, missing: float | None) -> Any:
        """Declare a raw column of numbers, and return the expression of its value."""

    def category_field(self, name: str, numbers: Mapping[str, int], default: int) -> str:
        """Declare a raw column of text, and return the name of a field that maps it to these numbers.

        The spellings are matched in any letter case, and with any spaces.
        """

    def field_of(self, expression: Any, name: str) -> str:
        """Return a field that holds a number."""

    def apply(self, function: str, *operands: Any) -> Any:
        """An operand is an expression or a number."""

    def interpolation(self, field: str, knots: Sequence[float], levels: Sequence[float]) -> Any:
        """Return an expression that is linear between the knots, and constant beyond them."""

    def bin_field(self, name: str, ends: Sequence[float]) -> str:
        """Return a field with the bin of a declared number: up to each end, above them all, or missing."""

    def table(self, fields: Sequence[str], values: Mapping[tuple[int, ...], float], default: float) -> Any:
        """Return an expression that looks up the numbers in some fields of categories or bins."""

    def indicator(self, field: str, value: int) -> Any: ...


class SqlBuilder(Protocol):
    """An expression is SQL text. Users' names and categories enter it only through the builder."""

    dtype: str
    """The model computes in this type."""

    def number(self, name: str) -> str:
        """Return a raw column's values as `Features` holds them, with NULL for a missing one."""

    def category(
        self, name: str, by_spelling: Mapping[str, int], by_value: Mapping[str, int], default: int
    ) -> str:
        """Return the numbers of a raw column's categories.

        A cell is matched in any letter case and with any spaces, or else by its value if it is a number.
        """

    def literal(self, value: float) -> str: ...

    def named(self, expression: str) -> str:
        """Return a name for an expression that is used several times."""

    def case(self, branches: Sequence[tuple[str, str]], default: str) -> str:
        """Return the result of the first condition that holds."""

    def clip(self, values: str, bound: float) -> str:
        """Hold values that are not NULL within this distance of 0."""

    def steps(self, values: str, ends: Sequence[float], results: Sequence[str]) -> str:
        """Return the result of the first end that a value does not exceed. The last is for all others."""

    def interpolation(self, values: str, knots: Sequence[float], levels: Sequence[float]) -> str:
        """Return an expression that is linear between the knots, and constant beyond them."""

    def table(self, numbers: str, values: Mapping[int, float], default: float) -> str:
        """Return an expression that looks up whole numbers, such as those of categories."""


class Spelling(NamedTuple):
    """A raw cell spells a category of a column."""

    column: str
    cell: str
    category: str


class Encoder(ABC):
    """One encoder may treat many columns alike, as NumPy is far quicker on all of them at once."""

    @property
    @abstractmethod
    def widths(self) -> dict[str, int]:
        """Return the number of inputs that each of its columns becomes, in order."""

    @abstractmethod
    def input_names(self) -> list[str]: ...

    @abstractmethod
    def encode(self, features: Features, inputs: Array) -> None:
        """Fill `inputs`, which has the shape (its inputs, rows)."""

    @abstractmethod
    def to_onnx(self, graph: OnnxBuilder) -> str:
        """Return a value of the shape (rows, its inputs)."""

    @abstractmethod
    def to_pmml(self, document: PmmlBuilder) -> Iterable[Any]:
        """Return an expression for each input."""

    def to_sql(self, query: SqlBuilder, weights: Array) -> list[str]:
        """Return terms that add up to the inputs times these weights, so that a column needs only one."""
        names = listing(map(quoted, self.widths))
        raise ConfigError(f"the encoding of {names} has no form in SQL; export the model as onnx")

    def unlisted_spellings(
        self, row: Features, cells: Mapping[str, Any], is_listed: Callable[[str, Collection[str]], bool]
    ) -> list[Spelling]:
        """Return those of one row's raw cells that `encode` takes for a category, and an export does not.

        `is_listed` tells whether the export's runtime finds a cell among some spellings.
        """
        return []

    def count_missing(self, features: Features) -> dict[str, int]:
        return {}

    def count_unknown(self, features: Features) -> dict[str, int]:
        """Count, by column, the rows whose value was rare or unseen in training."""
        return {}

    def centre(self) -> Array | float:
        """Return a point that the inputs of the training rows lie near."""
        return 0.0

    def unscale(self, inputs: Array) -> None:  # noqa: B027
        """Turn inputs of the shape (rows, its inputs) back into the columns' own units, in place."""

    def fold_into(self, weights: Array, biases: Array) -> None:  # noqa: B027
        """Change a linear layer in place, so that it takes these inputs in the columns' own units."""
