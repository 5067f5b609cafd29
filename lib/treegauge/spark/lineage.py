"""The files and folders that a DataFrame reads."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

_ERRORS = (PySparkException, Py4JError)


def locations(frame: DataFrame) -> list[str]:
    """As far as Spark tells. `inputFiles` would name no folder, and nothing at all once the frame is cached."""
    found: list[str] = []
    plan: Any = vars(frame).get("_plan")
    with suppress(*_ERRORS):
        if plan is None:
            found += _in_jvm_plan(frame._jdf.queryExecution().analyzed())
        else:
            # A Connect client knows what it asked for, and the server what a view or a query stands for.
            found += _in_connect_plan(frame, plan.to_proto(frame.sparkSession.client))
            found += map(unquote, frame.inputFiles())
    return [location for location in found if location.strip()]


def _in_jvm_plan(plan: Any) -> Iterator[str]:
    for inner in _items(plan.subqueriesAll()):
        yield from _in_jvm_plan(inner)
    for leaf in _items(plan.collectLeaves()):
        # Each kind of leaf has one of these, or reads no files.
        for roots in (
            lambda node: node.relation().location().rootPaths().mkString("\0"),
            lambda node: node.table().fileIndex().rootPaths().mkString("\0"),
            lambda node: node.table().properties().get("location") or "",
            lambda node: unquote(node.tableMeta().location().toString()),
        ):
            with suppress(*_ERRORS):
                yield from roots(leaf).split("\0")
                break


def _items(sequence: Any) -> Iterator[Any]:
    return (sequence.apply(place) for place in range(sequence.size()))


def _in_connect_plan(frame: DataFrame, message: Any) -> Iterator[str]:
    if message.DESCRIPTOR.full_name == "spark.connect.Read":
        yield from message.data_source.paths
        yield message.data_source.options.get("path", "")
        if name := message.named_table.unparsed_identifier:
            with suppress(*_ERRORS):
                rows = frame.sparkSession.sql("DESCRIBE TABLE EXTENDED IDENTIFIER(:name)", {"name": name}).collect()
                yield from [unquote(row[1]) for row in rows if row[0] == "Location"][-1:]
        return
    for field, value in message.ListFields():
        if field.message_type is not None and not field.message_type.GetOptions().map_entry:
            for inner in [value] if hasattr(value, "DESCRIPTOR") else value:
                yield from _in_connect_plan(frame, inner)
