import pytest

from treegauge.errors import UserError
from treegauge.settings.config import with_config
from treegauge.settings.jobs import GainSettings

JOB = (
    'response = "é"\nnode = "leaf"\nmax-points = 50\nmissing = ["-", -99]\n\n[conf]\nspark.a.b = true\n"spark.c" = 4\n'
)


@pytest.fixture
def settings(tmp_path):
    def settings(content, **given):
        (tmp_path / "job.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return GainSettings.checked(with_config({"config": tmp_path / "job.toml", **given}))

    return settings


@pytest.mark.parametrize("content", [JOB, JOB.replace("\n", "\r\n"), JOB.replace("\n", "\r"), JOB.encode("utf-8-sig")])
def test_a_file_holds_any_option(settings, content):
    found = settings(content)
    assert (found.response, found.max_points, found.missing) == ("é", 50, ["-", "-99"])
    assert found.conf == {"spark.a.b": "true", "spark.c": "4"}


def test_the_command_line_wins(settings):
    found = settings(JOB, node="other", max_points=0, response=None)
    assert (found.response, found.node, found.max_points) == ("é", "other", 0)


@pytest.mark.parametrize("conf", [["spark.c=8", "spark.d=x=y"], {"spark.c": 8, "spark.d": "x=y"}])
def test_a_given_pair_replaces_only_its_own_key(settings, conf):
    assert settings(JOB, conf=conf).conf == {"spark.a.b": "true", "spark.c": "8", "spark.d": "x=y"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("quantile = 5\n" + JOB, "no option 'quantile'. Did you mean 'quantiles'"),
        ("max_points = 5\n" + JOB, "sets 'max_points' twice"),
        ('input = "C:\\data\\x.csv"\n', "not valid TOML.*line 1.*single quotes"),
        ('response\xa0=\xa0"a"\n', "not valid TOML.*line 1.*plain spaces"),
        (JOB.encode("utf-16"), "Save it as UTF-8"),
        ('delimiter = "::"\n' + JOB, "--delimiter: give one character"),
        ('encoding = "klingon"\n' + JOB, "--encoding: there is no encoding 'klingon'"),
        ('text = "a"\nnumbers = ["a"]\n' + JOB, "both name 'a'"),
    ],
)
def test_a_mistake_is_named(settings, content, message):
    with pytest.raises(UserError, match=message):
        settings(content)


def test_no_such_file(tmp_path):
    with pytest.raises(UserError, match=r"Cannot open --config .*absent\.toml: No such file"):
        with_config({"config": tmp_path / "absent.toml"})
