import json

import pytest

from refgame_lib import notebook
from refgame_lib.folder import RunFolder
from refgame_lib.folder.record import format_directory_name
from refgame_lib.runtime.errors import InputError
from refgame_lib.settings import Settings, create_settings
from tests.conftest import ROOT


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"alhpa": 3}, "no setting 'alhpa'; did you mean 'alpha'"),
        ({"alhpa": None}, "no setting 'alhpa'"),
        ({"alpha": "ten"}, "alpha = 'ten'.*number"),
        ({"alpha": "nan"}, "alpha = 'nan'"),
        ({"alpha": True}, "alpha = True"),
        ({"beam": 2.5}, "beam = 2.5"),
        ({"turns": 0}, "turns = 0"),
        ({"belief": "lats"}, "belief = 'lats'.*did you mean 'last'"),
        ({"profile": "coco_small"}, "did you mean 'coco-small'"),
        ({"profile": "DEMOO"}, "did you mean 'demo'"),
        ({"jobs": 1_000_000}, "jobs = 1000000"),
        ({"data": 20270106}, "data = 20270106: a path must be text"),
        ({"tuning": "flase"}, "did you mean 'false'"),
    ],
)
def test_a_bad_setting_is_named(overrides, message):
    with pytest.raises(InputError, match=message):
        create_settings(**overrides)


def test_strings_as_papermill_passes_them():
    settings = create_settings(standardise="false", alpha="3", unknown="cow, stop sign", alphas=5, beam=None)
    assert settings.model_dump(mode="json", include={"standardise", "alpha", "unknown", "alphas", "beam"}) == {
        "standardise": False, "alpha": 3.0, "unknown": ["cow", "stop sign"], "alphas": [5.0], "beam": 5,
    }  # fmt: skip


def test_the_paper_profile_has_the_papers_settings():
    expected = {"backbone": "resnet152.tv_in1k", "image_size": 224, "embedding": 256, "hidden": 512, "epochs": 5}
    expected |= {"batch_size": 128, "learning_rate": 1e-3, "image_input": "first_step", "top_pairs": 200}
    expected |= {"alpha": 100, "belief": "last", "beam": 5, "max_steps": 59, "likelihood_rate": 3e-4, "word_loss": 0}
    assert create_settings(profile="paper").model_dump(include=set(expected)) == expected


def test_every_setting_is_documented():
    page = (ROOT / "docs/settings.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in page] == []


def test_folder_names():
    assert format_directory_name(create_settings(jobs=7, device="cpu", beam="5")) == "demo"
    assert format_directory_name(create_settings(data="x", alpha="3.0", seed=1)) == "coco-small-seed=1-alpha=3"
    assert format_directory_name(create_settings(unknown="../a b,c")) == "demo-unknown=..%2Fa%20b,c"
    long = [format_directory_name(create_settings(domains="x" * 300 + end)) for end in "ab"]
    assert long[0] != long[1] and len(long[0]) < 120


def test_runs_is_at_the_root_from_the_notebooks_folder_too(tmp_path, monkeypatch):
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path / "notebooks")
    assert RunFolder(alpha=3).folder == tmp_path / "runs/demo-alpha=3"


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_an_existing_folder_gives_its_settings_and_refuses_others(working_directory):
    RunFolder("x", profile="paper", alpha=3, jobs=1).update_record()
    assert RunFolder("x", jobs=2).settings == create_settings(profile="paper", alpha=3, jobs=2)
    with pytest.raises(InputError, match="alpha is 3.0 there, not 4.0"):
        RunFolder("x", alpha=4)


@pytest.mark.parametrize("name", ["thesis.txt", "settings.json"])
def test_out_never_takes_a_folder_that_is_not_a_runs(working_directory, name):
    (working_directory / "mine").mkdir()
    (working_directory / "mine" / name).write_text('{"theme": "dark"}')
    for out in ("mine", f"mine/{name}"):
        with pytest.raises(InputError, match="new or empty folder"):
            RunFolder(out)
    assert [(path.name, path.read_text()) for path in (working_directory / "mine").iterdir()] == [
        (name, '{"theme": "dark"}')
    ]


def test_a_newer_run_folder_is_refused(working_directory):
    RunFolder("x").update_record()
    path = working_directory / "x/settings.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 3}))
    with pytest.raises(InputError, match="format 3.*upgrade"):
        RunFolder("x")


def test_settings_are_exactly_what_the_parameter_cells_assign(working_directory, shell):
    def start(*cells):
        for cell in cells:
            shell.run_cell(cell).raise_error()
        return notebook.start(shell.user_ns).settings

    watch = "notebook.watch(globals())\n"
    with pytest.raises(InputError, match="alhpa"):
        start("from refgame_lib import notebook", watch + "profile = None; alhpa = 3")
    assert start(watch + "profile = None; alpha = 3") == create_settings(alpha=3)
    assert start("rows = []; seed = 1; domains = {1: 2}") == create_settings(alpha=3)
    assert start(watch + "seed = 1") == create_settings(seed=1)  # the kernel already has this value
    assert start(watch + "beam = 2", "turns = 7; table = 0") == create_settings(beam=2)  # a later cell runs first
    assert start(watch + "beam = 2", "# Parameters\nturns = 7\n") == create_settings(beam=2, turns=7)
    assert start(watch + "profile = None") == create_settings()
    assert shell.user_ns["domains"] == {1: 2}


@pytest.mark.parametrize(
    "domains",
    [
        {"pets": ["cat", "mouse"], "sky": "sun, cloud"},
        [{"pets": ["cat", "mouse"]}, "sky: sun, cloud"],
        "pets: cat, mouse\nsky: sun, cloud\n",
        "- pets: cat, mouse;\r\n- sky: sun, cloud",
    ],
)
def test_domains_in_each_yaml_form(domains):
    assert create_settings(domains=domains).domains == "pets: cat, mouse; sky: sun, cloud"


def test_choices_ignore_case_and_lists_may_have_lines():
    typed = create_settings(profile="DEMO ", belief="Last", device="CPU", unknown="cow\nstop\xa0sign\n")
    assert typed == create_settings(profile="demo", belief="last", device="cpu", unknown=["cow", "stop sign"])


def test_a_number_as_out_is_refused(working_directory):
    with pytest.raises(InputError, match="out = 20270106.*-r out"):
        RunFolder(2027_01_06)  # what papermill makes of `-p out 2027_01_06`
