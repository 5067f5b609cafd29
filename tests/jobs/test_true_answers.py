"""Defaults on rare events and untidy tables, and their silence on clean ones."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost
from sklearn.datasets import load_iris, make_friedman1
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

import treegauge
from tests.jobs.forests import assert_same_runs, figures, grown, importances, mixed, public, table_of
from tests.jobs.tree_support import assert_rules_select

pytestmark = pytest.mark.usefixtures("spark")


def tree(table, **options):
    return treegauge.tree(table, **({"response": "y", "quiet": True} | options))


def auc(result, validation="oob"):
    metrics = table_of(result, "metrics").query("metric == 'auc' and validation == @validation")
    return metrics.estimate.mean()


def cautions(result):
    return [note for note in result.notes if note.startswith("Caution: ")]


def said(result, capsys):
    capsys.readouterr()
    result.summary()
    return " ".join(capsys.readouterr().out.split())


def noise(rows, seed=0, width=5):
    random = np.random.default_rng(seed)
    return pd.DataFrame(random.normal(size=(rows, width))).add_prefix("x").assign(y=random.integers(0, 2, rows))


@pytest.fixture(scope="module")
def caravan():
    return public("ISLR/Caravan").rename(columns={"Purchase": "y"})


@pytest.fixture(scope="module")
def credit():
    return public("modeldata/credit_data").rename(columns={"Status": "y"})


def test_caravan_has_its_known_driver_and_useful_probabilities(caravan):
    result = grown(caravan, event="Yes", trees=300)
    found = figures(result, event="Yes")
    assert importances(result).index[0] == "PPERSAUT"
    assert found.auc >= 0.745 and found.log_loss <= 0.205
    assert result.notes == [f"Out-of-bag error chose min_split={found.min_split:.0f}."] and found.min_split >= 40


def test_caravan_with_three_coarse_predictors(caravan):
    predictors, parts = ["PPERSAUT", "PBRAND", "APERSAUT"], np.arange(len(caravan)) % 2
    held_out = [grown(caravan.assign(part=parts), predictors=predictors, split="part", test_value=at) for at in (0, 1)]
    assert np.mean([auc(result, "test") for result in held_out]) >= 0.72
    # Out of bag, an event ranks below the others that have its very values, in any library.
    peer = RandomForestClassifier(300, oob_score=True, random_state=0).fit(caravan[predictors], caravan.y)
    result = grown(caravan, predictors=predictors, trees=300)
    assert auc(result) > roc_auc_score(caravan.y, peer.oob_decision_function_[:, 1]) - 0.005 and len(result.notes) == 1


def test_caravan_as_a_regression(caravan):
    result = grown(caravan.assign(y=(caravan.y == "Yes") * 1.0), task="regression", trees=300)
    assert importances(result).index[0] == "PPERSAUT" and not cautions(result)


def test_caravan_under_another_librarys_model(caravan):
    x, y = caravan.drop(columns="y"), (caravan.y == "Yes").astype(int)
    model = xgboost.XGBClassifier(n_estimators=40, max_depth=3, learning_rate=0.1, n_jobs=1).fit(x[::2], y[::2])
    result = treegauge.importance(x.assign(y=y)[1::2], model=model, response="y", quiet=True)
    found = importances(result, "scored")
    assert found.index[0] == "PPERSAUT" and found.raw_importance.iloc[0] > 2 * found.std_error.iloc[0] > 0


def test_a_flag_that_changes_no_majority_leads_correlated_noise():
    random, rows = np.random.default_rng(0), 10_000
    table = pd.DataFrame(random.normal(size=(rows, 1)) + 0.3 * random.normal(size=(rows, 5))).add_prefix("x")
    table["flag"] = (random.random(rows) < 0.3).astype(int)
    found = importances(grown(table.assign(y=random.random(rows) < np.where(table.flag, 0.09, 0.02)), trees=300))
    assert found.index[0] == "flag" and found.relative_importance.iloc[1] < 50


@pytest.mark.parametrize("name", ["numbers", "classes", "ames"])
def test_a_clean_table_loses_nothing_to_minitabs_forest(name):
    x, y = make_friedman1(2_000, noise=1, random_state=0)
    table = pd.DataFrame(x).add_prefix("x").assign(y=y > np.median(y) if name == "classes" else y)
    if name == "ames":
        table = public("openintro/ames").drop(columns=["Order", "PID"]).rename(columns={"price": "y"})
    ours, theirs = (grown(table, trees=300, votes=votes, importance_rows=500) for votes in (False, True))
    metric = "auc" if name == "classes" else "r2"
    assert figures(ours, event="true")[metric] >= figures(theirs, event="true")[metric] - 0.002
    assert not cautions(ours)


def test_the_chosen_node_size_is_one_that_can_be_asked_for():
    table = mixed(1_500).assign(y=lambda own: own.y + 8 * np.random.default_rng(1).normal(size=len(own)) > 3)
    chosen = grown(table, trees=10)
    assert figures(chosen).min_split > 5
    assert_same_runs(chosen, grown(table, trees=10, min_split=int(figures(chosen).min_split)))


def test_more_predictors_per_split_are_chosen_where_few_matter():
    table = noise(1_000, width=16).assign(y=lambda own: own.x0 * own.x1)
    root = grown(table, min_split=5)
    for chosen in (grown(table), grown(table, predictors_per_split="auto", min_split=5)):
        assert figures(chosen).r2 > figures(root).r2 + 0.1 and "predictors_per_split=" in chosen.notes[0]


def test_doubled_noise_is_still_noise(capsys):
    table = pd.concat([noise(2_000)] * 2)
    forest = grown(table.assign(row=range(4_000)), id="row", trees=100)
    assert auc(forest) == pytest.approx(0.5, abs=0.04)
    assert "2,000 rows are copies of 2,000 others" in forest.notes[0]
    assert "no better than chance" in (summary := said(forest, capsys)) and "important" not in summary.lower()
    assert auc(tree(table, leaves=200), "kfold") == pytest.approx(0.5, abs=0.04)
    assert auc(tree(table, leaves=200, test_fraction=0.3), "test_as_trained") == pytest.approx(0.5, abs=0.06)
    assert auc(grown(table, copies="apart")) > 0.9


def test_copies_under_new_row_numbers_in_a_regression():
    table = pd.concat([noise(500).assign(y=np.random.default_rng(1).normal(size=500))] * 3)
    result = grown(table.assign(k=range(1_500)))
    assert figures(result).r2 < 0.01 and "1,000 rows are copies of 500 others" in " ".join(result.notes)


@pytest.mark.parametrize("name", ["credit", "caravan"])
def test_an_oversampled_class_is_judged_as_on_new_rows(request, name):
    table = request.getfixturevalue(name).sample(frac=1, random_state=0)
    seen, new = table[::2], table[1::2]
    rare = seen[seen.y == seen.y.value_counts().idxmin()]
    seen = pd.concat([seen, rare.sample(len(seen) - 2 * len(rare), replace=True, random_state=0)])
    result = grown(pd.concat([seen.assign(part="train"), new.assign(part="test")]), split="part", trees=100)
    assert auc(result) == pytest.approx(auc(result, "test"), abs=0.03)


def test_rows_that_agree_by_chance_stay_independent():
    counts = public("datasets/Titanic").rename(columns={"Survived": "y"})
    people = counts.loc[counts.index.repeat(counts.Freq)].drop(columns="Freq")
    for table in (people, pd.get_dummies(people, columns=["Class", "Sex", "Age"])):
        assert_same_runs(grown(table), grown(table, copies="apart"))
    assert "are copies of" in grown(people, copies="together").notes[0]


def test_copies_across_a_given_split_or_folds_are_counted():
    table = noise(400).assign(part="train", fold=np.arange(400) % 4)
    table = pd.concat([table, table[:60].assign(part="test", fold=lambda own: (own.fold + 1) % 4)])
    for result in (grown(table, split="part", exclude="fold"), tree(table, fold="fold", exclude="part")):
        assert "120 rows have a copy on another side" in cautions(result)[0]


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "__index_level_0__", "number"])
def test_a_row_number_is_no_predictor(tmp_path, name):
    table = noise(200, width=2).round(3).assign(y=np.sort(np.random.default_rng(1).normal(size=200)).round(3))
    table.loc[5, "y"] = np.nan
    table.rename_axis(name or None).to_csv(tmp_path / "rows.csv")
    result = grown(tmp_path / "rows.csv")
    assert_same_runs(result, grown(table))
    assert figures(result).r2 < 0.02 and any(note.startswith("Not predictors") for note in result.notes)


def test_a_row_number_that_is_named_or_alone_is_a_predictor():
    table = pd.DataFrame({"day": range(200), "x": np.arange(200) % 7, "y": np.arange(200) / 3})
    assert figures(grown(table, predictors=["day", "x"])).r2 > 0.9
    assert figures(grown(table[["day", "y"]])).r2 > 0.9


def test_many_levels_of_noise_cost_little(credit):
    noisy = credit.assign(shop=np.random.default_rng(0).integers(0, 800, len(credit)).astype(str))
    assert auc(grown(noisy, trees=100)) > auc(grown(credit, trees=100)) - 0.01
    plain, spoilt = tree(credit), tree(noisy)
    assert auc(spoilt, "kfold") > auc(plain, "kfold") - 0.03
    assert importances(spoilt, "training").relative_importance["shop"] < 5 and not cautions(spoilt)


def test_a_real_effect_of_many_levels_is_found():
    random, table = np.random.default_rng(1), noise(16_000, width=3)
    shop = random.integers(0, 800, len(table))
    table["y"] = random.logistic(size=len(table)) < 1.5 * random.normal(size=800)[shop] + table.x0
    for job, validation in ((grown, "oob"), (tree, "test_as_trained")):
        assert auc(job(table.assign(shop=shop.astype(str))), validation) > auc(job(table), validation) + 0.08


@pytest.mark.parametrize("kind", ["number", "level", "date"])
def test_a_blank_can_be_the_signal(spark, kind):
    random = np.random.default_rng(0)
    y, draws = random.random(200) < 0.3, random.integers(0, 5, 200)
    values = {"number": draws * 1.5, "level": np.array(list("abcde"))[draws], "date": pd.to_datetime(draws, unit="D")}
    table = pd.DataFrame({"row": range(200), "income": values[kind], "age": random.integers(18, 70, 200), "y": y})
    table["income"] = table.income.mask(y)
    result = tree(table, id="row")
    nodes = table_of(result, "nodes")
    assert auc(result, "kfold") == 1
    assert nodes.condition.tolist() == ["all rows", "income is known", "income is missing"]
    assert_rules_select(spark.createDataFrame(pa.Table.from_pandas(table)), nodes, result.to_pandas("predictions"))


def test_data_priors_on_a_rare_event_name_the_remedy(caravan, capsys):
    summary = said(tree(caravan, priors="data"), capsys)
    assert "no leaf has a majority of events" in summary and "criterion" in summary and "probability" in summary
    assert "No predictor" not in summary
    assert auc(tree(caravan, priors="data", criterion="probability", select="min"), "test_as_trained") > 0.65


def test_heavy_tails_announce_no_leader_until_the_loss_suits_them(capsys):
    table = noise(3_000)
    table["y"] = 2 * table.x1 + table.x2 + np.random.default_rng(2).standard_cauchy(3_000)
    result = grown(table, trees=100)
    assert "mad" in cautions(result)[0] and "most important" not in said(result, capsys)
    assert "most important predictor is x1" in said(grown(table, trees=100, loss="mad"), capsys)


@pytest.mark.parametrize("job", [grown, tree])
def test_a_leak_is_named_in_the_summary_the_notes_and_the_report(job, capsys, tmp_path):
    table = noise(1_000).assign(y=lambda own: own.x0 > 1.5)
    table["refund <b>"] = table.y * 50 + table.x1
    result = job(table.drop(columns="x0"), output=tmp_path, run_id="r")
    assert cautions(result)[0].startswith("Caution: 'refund <b>' alone predicts")
    assert "'refund <b>' alone predicts" in said(result, capsys)
    assert "Caution:</strong> &#39;refund &lt;b&gt;&#39; alone" in (tmp_path / "files/r/report.html").read_text()


@pytest.mark.parametrize(
    ("name", "spelt", "count"), [("customer_id", int, 200), ("who", int, 200), ("who", "C{}".format, 1_200)]
)
def test_a_customers_key_suggests_keeping_its_rows_together(name, spelt, count):
    random = np.random.default_rng(0)
    table = noise(count).assign(**{name: list(map(spelt, random.permutation(count) * 3))})
    table = table.loc[table.index.repeat(4)].assign(x0=random.normal(size=4 * count))
    assert f"together='{name}'" in cautions(grown(table, trees=5))[0]
    assert not any("key" in caution for caution in cautions(grown(table, trees=5, together=name)))


@pytest.mark.parametrize(
    ("name", "response"),
    [
        ("iris", "target"),
        ("modeldata/attrition", "Attrition"),
        ("modeldata/Sacramento", "price"),
        ("ISLR/OJ", "Purchase"),
    ],
)
def test_a_clean_table_draws_no_caution(name, response):
    table = load_iris(as_frame=True).frame.astype({"target": str}) if name == "iris" else public(name)
    assert not cautions(grown(table, response=response, trees=100)) + cautions(tree(table, response=response))


def test_a_cap_on_rows_takes_more_of_a_rare_class_and_weights_it_back():
    random, table = np.random.default_rng(1), noise(60_000, width=4)
    truth = 1 / (1 + np.exp(6.5 - 1.5 * table.x0))
    table["y"] = random.random(len(table)) < truth
    capped = grown(table, trees=100, bag_size=3_000, importance_rows=3_000)
    found = figures(capped, event="true")
    assert "The bags take more of the rare 'true'" in capped.notes[0]
    assert found.auc > roc_auc_score(table.y, truth) - 0.025
    assert found.mean_probability == pytest.approx(table.y.mean(), rel=0.15)
    sampled = importances(capped).loc["x0"]
    whole = importances(grown(table, trees=100, bag_size=3_000, importance_rows=0)).loc["x0"]
    assert sampled.raw_importance == pytest.approx(whole.raw_importance, abs=3 * whole.std_error)
    assert sampled.std_error == pytest.approx(whole.std_error, rel=0.2)


@pytest.mark.parametrize(("y", "loss"), [(0.5, "mse"), (None, "auc")])
def test_a_loss_that_does_not_suit_the_response_is_refused(y, loss):
    table = mixed(50).assign(y=lambda own: own.y > y if y else own.y)
    with pytest.raises(treegauge.UserError, match="does not suit"):
        grown(table, loss=loss)
