import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, loaded, refused

from gridshard.config.load import config_from_values, load_config
from gridshard.config.root import Config
from gridshard.config.text import parse_document
from gridshard.config.values import Date, Duration, parse_size
from gridshard.errors import GridshardError
from gridshard.quantities.units import same_units

CLEAN = """\
sources:
  s: {files: a.nc, scale: {a: 0.00001}}
splits:
  train: {to: 1979-01-31}
datasets:
  d:
    kind: windows
    patch: [4, 6]
    fields: {x: {offsets: [-6h, 1]}}
"""


def load(text):
    Path("c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config(Path("c.yaml"))


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        "---\n" + CLEAN,
        CLEAN.replace("0.00001", "1e-5"),
        CLEAN.replace("[4, 6]", "['4', \"6\"]"),
        CLEAN.replace("-6h", "-6H"),
        CLEAN.replace("-6h", "-6 hours"),
        CLEAN.replace("-6h", "-0.25d"),
        CLEAN.replace("1979-01-31", "1979/01/31"),
        CLEAN.replace("1979-01-31", "'1979-1-31'"),
        CLEAN.replace("1979-01-31", "19790131"),
        CLEAN.replace("files: a.nc", "files: [a.nc], levels: ~"),
        CLEAN.replace("kind: windows", "<<: {kind: windows, patch: [9, 9]}"),
    ],
)
def test_a_config_means_the_same_however_it_is_typed(typed):
    assert load(typed) == load(CLEAN)


def test_text_stays_text(monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    loaded = load(
        CLEAN.replace("files: a.nc", "files: '~/é {x} $HOME.nc', variables: [no, 010]").replace(
            "1979-01-31", "0010"
        )
    )
    assert loaded.sources["s"].files == ["/home/someone/é {x} $HOME.nc"]
    assert loaded.sources["s"].variables == ["no", "010"]
    assert loaded.splits["train"][0].end == Date((10,))


@pytest.mark.parametrize(
    "old, new, words",
    [
        ("patch:", "pach:", ["line 6", "'pach'", "Did you mean 'patch'"]),
        ("kind: windows", "kind: window", ["'windows'"]),
        ("kind: windows", "seed: 1", ["`kind` is missing"]),
        ("patch: [4, 6]", "patch: [4, 6]\n    patch: [2, 2]", ["line 9", "repeated"]),
        ("[4, 6]", "4", ["line 8", "patch", "two numbers"]),
        ("[4, 6]", "[4, 0]", ["greater than 0"]),
        ("[4, 6]", "[4, 6]\n    stride: [2, 2]\n    per_step: 2", ["stride", "per_step"]),
        ("patch: [4, 6]", "latitude: [0, 10]", ["there is no `patch`"]),
        ("[4, 6]", "[4, 6]\n    latitude: [30, 150]", ["colatitude"]),
        ("-6h", "6m", ["minutes or months"]),
        ("-6h", "1 month", ["no fixed length"]),
        ("1979-01-31", "01/02/1979", ["year first"]),
        ("1979-01-31", "1979-13", ["any calendar"]),
        ("{to: 1979-01-31}", "{till: 1979}", ["'till'"]),
        ("{to: 1979-01-31}", "{from: 1980, to: 1979}", ["after"]),
        ("{to: 1979-01-31}", "{to: 1990}\n  eval: {from: 1990-12-31}", ["'train'", "'eval'", "overlap"]),
        ("{to: 1979-01-31}", "1979-98", ["splits.train", "'1979-98'", "both ends in full"]),
        ("{to: 1979-01-31}", "2000-01", ["'2000-01'", "both ends in full"]),
        ("{to: 1979-01-31}", "1979:1998", ["'1979:1998'", "1979..1998"]),
        ("{to: 1979-01-31}", "[1979, 1998]", ["one period or two", "1979..1998"]),
        ("{to: 1979-01-31}", "2000\n  eval: 1000", ["{from: 2000, to: 2000}"]),
        ("{to: 1979-01-31}", "1998-1979", ["after"]),
        ("{to: 1979-01-31}", "1979-1990\n  eval: 1990-1998", ["overlap"]),
        ("{to: 1979-01-31}", "0.8\n  eval: 0.3", ["1.1"]),
        ("{to: 1979-01-31}", "0.8\n  eval: {from: 1990}", ["different ways"]),
        ("0.00001", "nan", ["finite"]),
        ("0.00001", "'1,5'", ["number"]),
        ("files: a.nc", "files: *.nc", ["line 2", "quotes"]),
        ("files: a.nc", "files: a.nc, array: data", ["axes"]),
        ("    kind", "\tkind", ["tabs"]),
        ("  d:", "  ../d:", ["cannot name"]),
        ("{x: {", "{x: {source: t, ", ["unknown source 't'"]),
        ("sources:", "block_size: 4\nsources:", ["unit"]),
    ],
)
def test_mistakes_are_named(old, new, words):
    with refused("c.yaml", *words):
        load(CLEAN.replace(old, new))


@pytest.mark.parametrize(
    "typed, meant",
    [
        *(
            (f"2000{mark}2001", "{from: 2000, to: 2001}")
            for mark in ("-", "..", " to ", " - ", "/", "\u2013")
        ),
        ("2000-03-2001-06", "{from: 2000-03, to: 2001-06}"),
        ("2000/03/01/2001/06/30", "{from: 2000-03-01, to: 2001-06-30}"),
        ("20000301-20010630", "{from: 2000-03-01, to: 2001-06-30}"),
        ("2000.03..2001-06-30 18:00", "{from: 2000-03, to: 2001-06-30T18:00}"),
        ("..2001\n  eval: 2002..", "{to: 2001}\n  eval: {from: 2002}"),
        ("2000-2001\n  eval: 2002", "{from: 2000, to: 2001}\n  eval: {from: 2002, to: 2002}"),
        ("[2000, 2001]", "[{from: 2000, to: 2000}, {from: 2001, to: 2001}]"),
        ("[1990-1995, 2001]", "[{from: 1990, to: 1995}, {from: 2001, to: 2001}]"),
        ("0.12345", "'.12345'"),
    ],
)
def test_a_period_may_be_text(typed, meant):
    text, spelled_out = (CLEAN.replace("{to: 1979-01-31}", each) for each in (typed, meant))
    assert load(text) == load(spelled_out) == config_from_values(yaml.safe_load(text))
    jsonschema.validate(yaml.safe_load(text), Config.model_json_schema())


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    "text, word",
    [
        ("#" * 2_000_000, "larger"),
        ("[" * 5000, "nest"),
        ("a: &a [*a]", "nested"),
        (BOMB, "values"),
        ("", "sources"),
        (b"\x89HDF", "UTF-8"),
    ],
    ids=range(6),
)
def test_what_is_no_config_is_refused(text, word):
    with refused(word):
        load(text)


@given(st.text("ab:-[]{},&*!#?|>'\" \n\t<1~%", max_size=30))
def test_any_text_parses_or_is_refused(text):
    try:
        json.dumps(parse_document(text).value)
    except GridshardError as error:
        assert len(str(error).splitlines()) == 1


@given(st.integers(-(10**9), 10**9))
def test_durations_read_back(seconds):
    assert Duration.parse(str(Duration(seconds))).seconds == seconds


@given(st.datetimes(), st.integers(1, 6))
def test_dates_read_back(moment, parts):
    text = moment.isoformat()[: 1 + 3 * parts]
    assert Date.parse(text).parts == moment.timetuple()[:parts]
    assert str(Date.parse(text)) == text


@given(st.integers(1, 999), st.sampled_from([("KB", 10**3), (" mb", 10**6), ("G", 10**9), ("GiB", 2**30)]))
def test_sizes(number, unit):
    assert parse_size(f"{number}{unit[0]}") == number * unit[1]


@pytest.mark.parametrize(
    "one, other, equal",
    [
        ("m/s", "m s**-1", True),
        ("kg m-2 s-1", "kg/m^2/s", True),
        ("millibars", "hPa", True),
        ("kg/(m2 s)", "kg m-2 s-1", True),
        ("Kelvin", "K", True),
        ("mb", "hpa", True),
        ("deg_C", "°C", True),
        ("gpm/s", "gpm s**-1", True),
        ("kg/kg", "kg kg**-1", True),
        ("(m s**-1) * 2 + 0", "(m s-1) * 2 + 0", True),
        ("kg kg-1", "mol mol-1", False),
        ("kg kg-1", "1", False),
        ("gpm", "gpm2", False),
        ("gpm", "psu", False),
        ("K", "degC", False),
        ("", "m", False),
        ("hPa", "Pa", False),
        ("mm", "m", False),
        ("Mm", "mm", False),
        ("m s-1", "m s", False),
        ("1e-3 kg", "1e-6 kg", False),
    ],
)
def test_units_may_differ_in_spelling_only(one, other, equal):
    assert same_units(one, other) == equal


@pytest.mark.parametrize("path", [ROOT / "config.yaml", *ROOT.glob("examples/[!w]*/config.yaml")], ids=str)
def test_a_config_means_the_same_after_snakemakes_yaml_and_on_its_way_to_a_job(path):
    own = load_config(path)
    assert config_from_values(yaml.safe_load(path.read_text())) == own
    assert loaded(path).model_dump() == own.model_dump()


def foreign(splits="{train: 1}", variables="[a]"):
    text = f"{{sources: {{s: {{files: a.nc, variables: {variables}, statistics: {{}}}}}}, splits: {splits}}}"
    return config_from_values(yaml.safe_load(text))


def test_the_guesses_of_snakemakes_yaml_are_undone():
    found = foreign("{train: {from: 1979-01-31, to: 1980-02-01 06:00:00}, 2020: {from: 2020}}", "[500, 1e-5]")
    assert [str(period[0]) for period in found.splits.values()] == [
        "1979-01-31 to 1980-02-01T06:00:00",
        "2020 to the end",
    ]
    assert list(found.splits) == ["train", "2020"] and found.sources["s"].variables == ["500", "1e-5"]


@pytest.mark.parametrize(
    "keys", [{"splits": "{train: {to: 0010}}"}, {"splits": "{train: {to: 1979.10}}"}, {"variables": "[no]"}]
)
def test_a_guess_that_lost_what_was_typed_is_refused(keys):
    with pytest.raises(GridshardError, match="in quotes"):
        foreign(**keys)


def test_the_schema_takes_the_shipped_configs_and_refuses_a_typo():
    schema = Config.model_json_schema()
    for path in [ROOT / "config.yaml", *ROOT.glob("examples/*/config.yaml")]:
        keys = json.loads(json.dumps(yaml.safe_load(path.read_text()), default=str))  # as editors read dates
        jsonschema.validate(keys.get("data", keys), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"sources": {"s": {"file": "a.nc"}}}, schema)
