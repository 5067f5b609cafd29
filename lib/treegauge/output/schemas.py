"""The columns and types of every result table. Users' queries depend on them."""

import numpy as np
import pyarrow as pa
lazy import pandas as pd
lazy from pyspark.sql import DataFrame

lazy from treegauge.spark.tasks import PythonStep

FORMAT_VERSION = 1

# Without `run_id`. A table that can grow with the rows is a DataFrame; any other may be on the driver.
type Tables = dict[str, pa.Table | DataFrame | PythonStep]

TEXT, NUMBER, WHOLE, TIME = pa.string(), pa.float64(), pa.int64(), pa.timestamp("us", tz="UTC")


def _table(*groups: tuple[str, pa.DataType]) -> pa.Schema:
    return pa.schema([(name, kind) for names, kind in groups for name in names.split()])


SCOPE = ["segment_column", "segment_value", "validation"]
_CURVE = (" ".join([*SCOPE, "event"]), TEXT)

# The writer puts `run_id` in front of each.
SCHEMAS = frozendict(
    {
        "runs": _table(
            ("job source response", TEXT),
            ("rows_read rows_used seed", WHOLE),
            ("settings tags notes", TEXT),
            ("started_at finished_at", TIME),
            ("version spark_version", TEXT),
            ("format_version", WHOLE),
        ),
        "gain": _table(
            _CURVE,
            ("point_number", WHOLE),
            ("threshold", NUMBER),
            ("nodes", TEXT),
            ("cases events true_positives false_negatives false_positives true_negatives", NUMBER),
            ("data_pct cum_data_pct gain_pct false_positive_pct lift cum_lift", NUMBER),
        ),
        "gain_quantiles": _table(
            _CURVE,
            ("quantile_number", WHOLE),
            ("threshold cases events mean_probability cum_data_pct gain_pct lift cum_lift", NUMBER),
        ),
        "drift": _table(_CURVE, ("bin_number", WHOLE), ("threshold baseline_pct data_pct psi", NUMBER)),
        "metrics": _table(_CURVE, ("metric", TEXT), ("estimate", NUMBER)),
        "importance": _table(
            ("validation method predictor", TEXT),
            ("importance relative_importance raw_importance std_error", NUMBER),
            ("importance_rank", WHOLE),
        ),
        "dependence": _table(
            ("predictor event", TEXT), ("predictor_value", NUMBER), ("predictor_level", TEXT), ("prediction", NUMBER)
        ),
        "confusion": _table(("validation actual predicted", TEXT), ("cases", NUMBER)),
        "forest_curve": _table(("validation", TEXT), ("trees", WHOLE), ("metric", TEXT), ("estimate", NUMBER)),
        "residuals": _table(("validation", TEXT), ("data_pct cases mse_pct mad_pct", NUMBER)),
        "nodes": _table(
            ("node_id parent_id terminal_node", TEXT),
            ("depth", WHOLE),
            ("condition rule", TEXT),
            ("cases prediction std_dev", NUMBER),
            ("predicted_class", TEXT),
        ),
        "node_classes": _table(("validation node_id class_label", TEXT), ("cases probability", NUMBER)),
        "pruning": _table(
            ("leaves", WHOLE), ("complexity training_cost validation_cost std_error", NUMBER), ("chosen", pa.bool_())
        ),
    }
)

# A run's headline figures come from the first of these that it has.
VALIDATIONS = ("test_as_trained", "test", "kfold", "oob", "scored", "training")
# Ends the validation's name in the rows of --versus, which are never the headline.
VERSUS = "_versus"


def headline_validation(present: set[str]) -> str:
    return next(validation for validation in VALIDATIONS if validation in present)


def result_table(name: str, rows: pd.DataFrame) -> pa.Table:
    """The rows in a table's schema. A column that is not given is null, and so is any NaN or infinity."""
    columns = []
    for field in SCHEMAS[name]:
        values = rows.get(field.name)
        if values is None or values.isna().all():
            columns.append(pa.nulls(len(rows), field.type))
        elif field.type == NUMBER:
            numbers = values.to_numpy(np.float64, na_value=np.nan)
            columns.append(pa.array(numbers, mask=~np.isfinite(numbers)))
        else:
            columns.append(pa.array(values, from_pandas=True).cast(field.type))
    return pa.table(columns, schema=SCHEMAS[name])
