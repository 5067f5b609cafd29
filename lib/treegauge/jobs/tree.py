"""The `tree` job."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from pyspark.sql import SparkSession

from treegauge.data.predictions import predictions_step, shown_predictions, stored_predictions
from treegauge.data.staging.binning import Coded, StoredBins, encode_blocks
from treegauge.data.staging.blocks import Blocks
from treegauge.kernels.growth.grower import Grown
from treegauge.kernels.growth.state import GUIDE, Rules
from treegauge.metrics.accuracy import concatenate, judge, model_figure
from treegauge.metrics.cautions import give_cautions
from treegauge.metrics.mistakes import ClassCosts
from treegauge.metrics.nodes import node_tables
from treegauge.models.ensemble import Ensemble, InMemory
from treegauge.models.rules import terminal_numbers
from treegauge.output.schemas import Tables
from treegauge.spark.budget import Budget
from treegauge.spark.storage import Place
from treegauge.trees.cart.candidates import Candidates
from treegauge.trees.cart.costs import CostModel
from treegauge.trees.cart.folds import Parts, taken_by, with_holdout
from treegauge.trees.cart.full import FullTree, on_values
from treegauge.trees.cart.tables import describe_nodes, improvement, node_rules, sql_files
from treegauge.trees.cart.walks import Predicted, Walks
from treegauge.trees.growing import grow_trees, within_memory
from treegauge.trees.plan import Plan
lazy from treegauge.jobs.job import Job, Outcome
lazy from treegauge.jobs.preparing import Prepared, prepare
lazy from treegauge.settings.jobs import TreeSettings

# The chi-squared that a split on many levels must pass. Noise passes it in about one node of 100,000.
# It is strict because such a split shows a large gain, so pruning would keep it.
_HURDLE = 18.0
# A guide whose nodes are their own children never stops the growth, and has surrogates found at every node.
_ENDLESS_GUIDE = np.array([(1, -1)] * 3, GUIDE)


def run_tree(job: Job, settings: TreeSettings) -> Outcome:
    spark, progress, budget = job.spark, job.progress, Budget(settings.task_memory)

    # Read.
    prepared = prepare(job, settings, check=lambda cases, _: CostModel.of(settings, cases))
    cases, cost_model = prepared.cases, CostModel.of(settings, prepared.cases)

    # Encode.
    with progress.stage("Encoding the predictors"):
        drawn = with_holdout(progress, prepared.blocks, cases, settings)
        coded, bins = encode_blocks(spark, budget, drawn, settings.max_bins)
        parts = Parts.count(spark, coded.blocks, cases)
    blocks, plan = coded.blocks, within_memory(_plan(coded, parts, cost_model, settings), budget, progress)

    # Grow the full tree, and one for each fold.
    with progress.stage(
        f"Growing the tree, and one for each of {parts.folds:,} folds" if parts.folds else "Growing the tree"
    ):
        keep = partial(_store_full_trees, blocks, cost_model, bins, parts.judged, settings.leaves)
        guide = _ENDLESS_GUIDE if parts.has_missing_only_in_holdout() else None
        kept = [one for some in grow_trees(spark, budget, plan, range(1 + parts.folds), keep, guide) for one in some]
    candidates, walks = kept[0][1], Walks(blocks, parts, cost_model, budget, [name for name, _ in kept])
    assert candidates is not None

    # Prune.
    with progress.stage("Choosing the tree's size"):
        validated = walks.validate(spark, candidates) if parts.judged else None
        chosen = candidates.choose(validated, settings, progress)
        leaves = int(candidates.leaves[chosen])
        if parts.judged == [0] and settings.leaves is None and len(candidates.leaves) > 1:
            progress.note(
                "The test rows chose the tree's size, so their figures are a little hopeful. --folds spares them that."
            )
        # The full tree may have been grown without surrogates, so the chosen tree is grown again to find them.
        [grown] = grow_trees(spark, budget, plan, [0], lambda trees: next(trees)[1], candidates.guide(chosen))
    model = _model(blocks, grown, cost_model, bins)

    # Predict, and judge.
    with progress.stage("Predicting"):
        predicted = walks.predict(spark, model, candidates, chosen)
    with progress.stage("Judging the predictions"):
        tables = _accuracy_tables(spark, job.work, prepared, walks, predicted, settings, leaves)

    # Describe. Only a row that did not help to choose a split can have a level that the split never saw.
    has_new_levels = parts.has_test or plan.rows_each > plan.task_rows
    is_plain = parts.is_complete & [own.kind != "level" or not has_new_levels for own in blocks.predictors]
    tables |= describe_nodes(model, predicted.sums, node_rules(model, prepared.columns, is_plain, progress))
    tables["pruning"] = candidates.table(validated, chosen)
    tables["importance"] = improvement(grown, blocks.predictors, parts.training()[0].sum())

    if leaves == 1 and settings.priors == "data" and cost_model.criterion != "probability" and settings.leaves != 1:
        progress.caution(
            "Under --priors data a split pays only if it changes the majority, and no leaf has a majority of events "
            "that holds on other rows. --criterion probability keeps the splits that rank the cases."
        )
    give_cautions(spark, progress, blocks, cases, tables)
    stored = stored_predictions(spark, blocks, predicted.names, with_nodes=True, with_kept=True)
    shown = shown_predictions(stored, cases.classes, prepared.kept, prepared.response)
    sql = sql_files(model, prepared.columns, leaves, progress)
    return Outcome(tables, cases.rows_read, cases.rows_used, model, shown, sql)


def _plan(coded: Coded, parts: Parts, cost_model: CostModel, settings: TreeSettings) -> Plan:
    rules = Rules(
        criterion=cost_model.splitting,
        classes=len(coded.blocks.classes),
        min_split=settings.min_split,
        min_leaf=settings.min_leaf,
        max_depth=2**31 if settings.max_depth is None else settings.max_depth,
        tries=0,
        skips_missing=True,
        surrogates=min(settings.surrogates, len(coded.bins) - 1),
        hurdle=_HURDLE,
        parts_missing=True,
    )
    # Without missing values or levels, only the pruned tree gets surrogates.
    has_surrogates = parts.has_missing.any() or any(own.kind == "level" for own in coded.blocks.predictors)
    bytes_per_leaf = 700 + 170 * rules.classes + (220 * rules.surrogates if has_surrogates else 0)
    factors = cost_model.class_factors(parts.training())
    return Plan(
        coded, rules, settings.seed, taken_by, coded.counts.sum(), settings.task_rows, factors, True, bytes_per_leaf
    )


def _store_full_trees(
    blocks: Blocks,
    cost_model: CostModel,
    bins: StoredBins,
    judged: list[int],
    leaves: int | None,
    trees: Iterator[tuple[int, Grown]],
) -> list[tuple[str | None, Candidates | None]]:
    """In a task: write each tree that has held-out rows, and list the main tree's pruning candidates."""
    kept = []
    for number, grown in trees:
        full = FullTree.of(grown, cost_model, bins, is_of_fold=number > 0)
        candidates = None if number else Candidates.of(full.tree, full.prunings, len(blocks.classes), leaves)
        kept.append((full.write(blocks.folder) if number in judged else None, candidates))
    return kept


def _model(blocks: Blocks, grown: Grown, cost_model: CostModel, bins: StoredBins) -> Ensemble:
    node_costs, classes = cost_model.node_costs(grown), blocks.classes or None
    tree, edges = on_values(grown, node_costs, bins)
    numbers, labels = terminal_numbers(tree.left), node_costs.labels.astype(np.int64) if classes else None
    return Ensemble(
        blocks.predictors, classes, edges, "shares" if classes else "mean", [InMemory([tree])], numbers, labels
    )


def _accuracy_tables(
    spark: SparkSession,
    work: Callable[[], Place],
    prepared: Prepared,
    walks: Walks,
    predicted: Predicted,
    settings: TreeSettings,
    leaves: int,
) -> Tables:
    cases, parts = prepared.cases, walks.parts
    stored = partial(stored_predictions, spark, walks.blocks)

    def judge_files(names: list[str], validations: list[str], costs: ClassCosts | None = None) -> Tables:
        scan = partial(predictions_step, walks.blocks, names)
        return judge(work, stored(names), cases, settings, validations, class_costs=costs, stored=scan)

    validations = ["training"]
    if parts.folds:
        validations.append("kfold")
    if parts.has_test:
        validations.append("test")
    if not cases.classes:
        judged = [judge_files(predicted.names + predicted.fold_names, validations)]
    else:
        class_costs, frame = walks.cost_model.class_costs(parts.training()[0]), stored(predicted.names, with_nodes=True)
        judged = [node_tables(work, frame if parts.has_test else frame.drop("is_test"), cases, settings, class_costs)]
        if parts.folds:
            judged.append(judge_files(predicted.fold_names, ["kfold"], class_costs))
        if parts.has_test:
            validations.append("test_as_trained")
    return concatenate(*judged, {"metrics": model_figure("leaves", leaves, validations)})
