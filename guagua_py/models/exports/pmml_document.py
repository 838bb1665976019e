"""A PMML 4.4 document declares the raw columns, the label and the outputs, for any kind of model."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from guagua_py.errors import DataError, quoted
from guagua_py.models.exports.xml_text import element, escaped, start_tag
from guagua_py.models.predictor import SupervisedPredictor

NUMBER = {"optype": "continuous", "dataType": "double"}
TEXT = {"optype": "categorical", "dataType": "string"}

_KEY_PREFIX = ":"
_SPACES = r"[\x00-\x20\xA0\uFFFE\uFFFF]+"
"""The characters that XML cannot hold count as spaces. Java and Python read this pattern alike."""


class Expression(NamedTuple):
    xml: str
    field: str | None = None
    """It is set if the expression is just this field, or tests it for `value`."""
    value: str | None = None


class Section:
    """A section is a run of lines of the file."""

    def __init__(self) -> None:
        self.content = io.BytesIO()

    def add(self, xml: str) -> None:
        self.content.write(f"{xml}\n".encode())

    @contextmanager
    def within(self, tag: str, **attributes: str | float) -> Iterator[None]:
        self.add(start_tag(tag, **attributes))
        yield
        self.add(f"</{tag}>")

    @contextmanager
    def segment(self) -> Iterator[None]:
        """The model within is one of a `Segmentation`, and applies to every row."""
        with self.within("Segment"):
            self.add(element("True"))
            yield


class PmmlDocument:
    """An exporter adds the elements of its kind of model to `body`."""

    def __init__(self, model: SupervisedPredictor, model_tag: str, **attributes: str) -> None:
        self._schema = model.schema
        self._names = {column.name for column in model.schema.columns}
        self._model_tag = model_tag
        function = "classification" if model.schema.classes else "regression"
        self._model_start = start_tag(model_tag, **{"functionName": function} | attributes)
        self._dictionary = Section()
        self._mining = Section()
        self._output = Section()
        self._transformations = Section()
        self.body = Section()
        self.dtype = model.dtype
        self.label_type = TEXT if model.schema.classes else NUMBER

    def add_inputs(self) -> Iterator[Expression]:
        """Declare the raw columns, and yield an expression for each encoded input."""
        for encoder in self._schema.encoders:
            yield from encoder.to_pmml(self)

    def add_label(self) -> str:
        """Declare the label and the outputs, and return the label's name."""
        schema = self._schema
        assert schema.label
        values = [element("Value", value=value) for value in schema.classes]
        self._dictionary.add(element("DataField", *values, name=schema.label.name, **self.label_type))
        self._mining.add(element("MiningField", name=schema.label.name, usageType="target"))
        prediction = self.unused_name("prediction")
        self._add_prediction(prediction)
        if schema.task == "binary":
            scores = {"score": schema.classes[1]}
        else:
            scores = {f"probability({label})": label for label in schema.classes}
        for wanted, label in scores.items():
            name = self.unused_name(wanted)
            self._output.add(element("OutputField", name=name, **NUMBER, feature="probability", value=label))
        return schema.label.name

    def _add_prediction(self, name: str) -> None:
        """PMML's own predicted value is the likeliest label, so a threshold takes an expression."""
        schema = self._schema
        if schema.threshold is None:
            self._output.add(element("OutputField", name=name, feature="predictedValue", **self.label_type))
            return
        score = self.unused_name(f"probability({schema.classes[1]})")
        of_the_positive = {"feature": "probability", "value": schema.classes[1], "isFinalResult": "false"}
        self._output.add(element("OutputField", name=score, **NUMBER, **of_the_positive))
        reaches = self.apply("greaterOrEqual", Expression(element("FieldRef", field=score)), schema.threshold)
        negative, positive = (
            element("Constant", escaped(each), dataType="string") for each in schema.classes
        )
        choice = element("Apply", reaches.xml, positive, negative, function="if")
        self._output.add(element("OutputField", choice, name=name, feature="transformedValue", **TEXT))

    def add_output(self, wanted: str, *expression: str, **attributes: str) -> str:
        """Declare one output, for a kind of model that derives its own, and return its name."""
        name = self.unused_name(wanted)
        self._output.add(element("OutputField", *expression, name=name, **attributes))
        return name

    def add_log_exposure(self) -> str | None:
        """Declare any exposure, and return a field with its logarithm, which adds to the raw score.

        A RegressionModel whose normalizationMethod is `exp` then gives the prediction of a log link.
        """
        exposure = self._schema.exposure
        if not exposure:
            return None
        positive = element("Interval", closure="openOpen", leftMargin=0)
        self._dictionary.add(element("DataField", positive, name=exposure.name, **NUMBER))
        self._mining.add(element("MiningField", name=exposure.name))
        logarithm = element("Apply", element("FieldRef", field=exposure.name), function="ln")
        return self._derive(f"ln({exposure.name})", logarithm, NUMBER)

    def field_of(self, expression: Expression, name: str) -> str:
        """Return a field that holds a number, for the models that take no expression."""
        if expression.field and expression.value is None:
            return expression.field
        return self._derive(name, expression.xml, NUMBER)

    def to_bytes(self) -> bytes:
        header = element("Header", element("Application", name="guagua-py"))
        root = start_tag("PMML", xmlns="http://www.dmg.org/PMML-4_4", version="4.4")
        pieces = [
            f'<?xml version="1.0" encoding="utf-8"?>\n{root}\n{header}\n'.encode(),
            *_wrapped("DataDictionary", self._dictionary),
            f"{self._model_start}\n".encode(),
            *_wrapped("MiningSchema", self._mining),
            *_wrapped("Output", self._output),
            *_wrapped("LocalTransformations", self._transformations),
            self.body.content.getbuffer(),
            f"</{self._model_tag}>\n</PMML>\n".encode(),
        ]
        return b"".join(pieces)

    def number_field(self, name: str, missing: float | None = None) -> Expression:
        self._dictionary.add(element("DataField", name=name, **NUMBER))
        replacement = {} if missing is None else {"missingValueReplacement": missing}
        self._mining.add(element("MiningField", name=name, **replacement))
        return Expression(element("FieldRef", field=name), name)

    def category_field(self, name: str, numbers: Mapping[str, int], default: int) -> str:
        self._dictionary.add(element("DataField", name=name, **TEXT))
        self._mining.add(element("MiningField", name=name))
        key = self._derive(f"text({name})", _category_key_of(name), TEXT)
        by_key = {category_key(""): default}  # a table must have a row
        by_key |= _numbers_by_key(name, numbers)
        return self._derive(f"category({name})", _map_values(key, by_key, default, "string"), TEXT)

    def lookup_field(self, name: str, categories: str, table: list[int], is_ordered: bool) -> str:
        """Return a field that has the table's entry for the number in a `category_field`."""
        default = table[-1]
        by_key = {str(number): entry for number, entry in enumerate(table) if entry != default or not number}
        field_type = {"optype": "continuous" if is_ordered else "categorical", "dataType": "integer"}
        return self._derive(name, _map_values(categories, by_key, default, "integer"), field_type)

    def apply(self, function: str, *operands: Expression | float) -> Expression:
        return Expression(element("Apply", *map(_operand, operands), function=function))

    def interpolation(self, field: str, knots: Sequence[float], levels: Sequence[float]) -> Expression:
        points = [element("LinearNorm", orig=x, norm=y) for x, y in zip(knots, levels, strict=True)]
        return Expression(element("NormContinuous", *points, field=field, outliers="asExtremeValues"))

    def bin_field(self, name: str, ends: Sequence[float]) -> str:
        bins = []
        for number in range(len(ends) + 1):  # pypmml would not take a default value for the last bin
            lower = {"leftMargin": ends[number - 1]} if number else {}
            upper = {"rightMargin": ends[number]} if number < len(ends) else {}
            interval = element("Interval", closure="openClosed", **lower, **upper)
            bins.append(element("DiscretizeBin", interval, binValue=number))
        xml = element("Discretize", *bins, field=name, dataType="string", mapMissingTo=len(bins))
        return self._derive(f"bin({name})", xml, TEXT)

    def table(
        self, fields: Sequence[str], values: Mapping[tuple[int, ...], float], default: float
    ) -> Expression:
        if not values:
            return Expression(_operand(default))
        pairs = [element("FieldColumnPair", field=field, column=f"k{n}") for n, field in enumerate(fields)]
        rows = []
        for key, value in values.items():
            cells = "".join(f"<k{n}>{number}</k{n}>" for n, number in enumerate(key))
            rows.append(f"\n<row>{cells}<v>{value:.9g}</v></row>")
        table = element("InlineTable", *rows)
        return Expression(
            element("MapValues", *pairs, table, outputColumn="v", dataType="double", defaultValue=default)
        )

    def indicator(self, field: str, value: int) -> Expression:
        return Expression(element("NormDiscrete", field=field, value=value), field, str(value))

    def _derive(self, wanted: str, xml: str, field_type: dict[str, str]) -> str:
        name = self.unused_name(wanted)
        self._transformations.add(element("DerivedField", xml, name=name, **field_type))
        return name

    def unused_name(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name


def category_key(cell: str) -> str:
    """Return the key that a PMML engine looks up. Without the prefix, some text counts as missing."""
    return _KEY_PREFIX + re.sub(_SPACES, " ", cell).strip(" ").lower()


def _operand(operand: Expression | float) -> str:
    if isinstance(operand, Expression):
        return operand.xml
    return element("Constant", repr(operand), dataType="double")


def _map_values(field: str, numbers: Mapping[str, int], default: int, data_type: str) -> str:
    rows = [
        "\n" + element("row", element("value", escaped(text)), element("slot", str(number)))
        for text, number in numbers.items()
    ]
    return element(
        "MapValues",
        element("FieldColumnPair", field=field, column="value"),
        element("InlineTable", *rows),
        outputColumn="slot",
        dataType=data_type,
        defaultValue=default,
    )


def _numbers_by_key(column: str, numbers: Mapping[str, int]) -> dict[str, int]:
    first_spellings: dict[str, str] = {}
    for spelling, number in numbers.items():
        first = first_spellings.setdefault(category_key(spelling), spelling)
        if numbers[first] != number:
            raise DataError(
                f"PMML cannot tell {quoted(first)} from {quoted(spelling)} in {quoted(column)}, "
                "as XML has no control characters; export as ONNX"
            )
    return {key: numbers[spelling] for key, spelling in first_spellings.items()}


def _category_key_of(field: str) -> str:
    """Return `category_key` as PMML."""

    def text(constant: str) -> str:
        return element("Constant", constant, dataType="string")

    cell = element("FieldRef", field=field)
    spaced = element("Apply", cell, text(_SPACES), text(" "), function="replace")
    lowered = element("Apply", element("Apply", spaced, function="trimBlanks"), function="lowercase")
    key = element("Apply", text(_KEY_PREFIX), lowered, function="concat")
    # JPMML's text functions refuse a missing value.
    return element(
        "Apply", element("Apply", cell, function="isMissing"), text(_KEY_PREFIX), key, function="if"
    )


def _wrapped(tag: str, section: Section) -> list[bytes | memoryview]:
    content = section.content.getbuffer()
    return [f"<{tag}>\n".encode(), content, f"</{tag}>\n".encode()] if content else []
