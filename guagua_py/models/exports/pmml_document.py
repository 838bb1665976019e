"""A PMML 4.4 document declares the raw columns, the label and the outputs, for any kind of model."""

import re
from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from guagua_py.data.table.schema import Schema
from guagua_py.errors import DataError, quoted

NUMBER = {"optype": "continuous", "dataType": "double"}
TEXT = {"optype": "categorical", "dataType": "string"}

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class PmmlDocument:
    """`model` is the element of the model itself, to which an exporter adds the rest."""

    def __init__(self, schema: Schema, model_tag: str, **attributes: str) -> None:
        self._schema = schema
        self._names = {column.name for column in schema.columns}
        self._root = Element("PMML", xmlns="http://www.dmg.org/PMML-4_4", version="4.4")
        add(add(self._root, "Header"), "Application", name="guagua-py")
        self._dictionary = add(self._root, "DataDictionary")
        function = "classification" if schema.classes else "regression"
        self.model = add(self._root, model_tag, functionName=function, **attributes)
        self._mining = add(self.model, "MiningSchema")
        self._output = add(self.model, "Output")
        self._transformations = add(self.model, "LocalTransformations")
        self.label_type = TEXT if schema.classes else NUMBER

    def add_inputs(self) -> list[Element]:
        """Declare the raw columns, and return an expression for each encoded input."""
        return [expression for encoder in self._schema.encoders for expression in encoder.to_pmml(self)]

    def add_label(self) -> str:
        """Declare the label and the outputs, and return the label's name."""
        schema = self._schema
        assert schema.label
        field = add(self._dictionary, "DataField", name=schema.label.name, **self.label_type)
        for value in schema.classes:
            add(field, "Value", value=value)
        add(self._mining, "MiningField", name=schema.label.name, usageType="target")
        prediction = self._unused_name("prediction")
        add(self._output, "OutputField", name=prediction, feature="predictedValue", **self.label_type)
        if schema.task == "binary":
            scores = {"score": schema.classes[1]}
        else:
            scores = {f"probability({label})": label for label in schema.classes}
        for name, label in scores.items():
            add(
                self._output,
                "OutputField",
                name=self._unused_name(name),
                **NUMBER,
                feature="probability",
                value=label,
            )
        return schema.label.name

    def to_bytes(self) -> bytes:
        if not len(self._transformations):
            self.model.remove(self._transformations)
        indent(self._root, " ")
        return bytes(tostring(self._root, "utf-8", xml_declaration=True))

    def number_field(self, name: str, missing: float) -> Element:
        add(self._dictionary, "DataField", name=name, **NUMBER)
        add(
            self._mining,
            "MiningField",
            name=name,
            missingValueReplacement=repr(missing),
            missingValueTreatment="asMean",
        )
        return Element("FieldRef", field=name)

    def category_field(self, name: str, numbers: Mapping[str, int], default: int) -> str:
        add(self._dictionary, "DataField", name=name, **TEXT)
        add(self._mining, "MiningField", name=name)
        derived = self._unused_name(f"category({name})")
        mapping = add(
            add(self._transformations, "DerivedField", name=derived, **TEXT),
            "MapValues",
            outputColumn="slot",
            dataType="string",
            defaultValue=str(default),
            mapMissingTo=str(numbers.get("", default)),
        )
        add(mapping, "FieldColumnPair", field=name, column="value")
        table = add(mapping, "InlineTable")
        for spelling, number in numbers.items():
            if spelling and not _NOT_IN_XML.search(spelling):  # no PMML engine could be given such a value
                row = add(table, "row")
                add(row, "value").text = spelling
                add(row, "slot").text = str(number)
        return derived

    def apply(self, function: str, expression: Element, constant: float) -> Element:
        applied = Element("Apply", function=function)
        applied.append(expression)
        add(applied, "Constant", dataType="double").text = repr(constant)
        return applied

    def indicator(self, field: str, value: int) -> Element:
        return Element("NormDiscrete", field=field, value=str(value))

    def _unused_name(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name


def add(parent: Element, tag: str, **attributes: str) -> Element:
    for text in attributes.values():
        if _NOT_IN_XML.search(text):
            raise DataError(
                f"{quoted(text)} holds a control character, which XML cannot carry; export as ONNX"
            )
    return SubElement(parent, tag, attributes)
