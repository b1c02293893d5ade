"""The shared generator's inputs, each with one trait of real exports, give their expected results."""

import re
import runpy

import pytest
import yaml
from typer.testing import CliRunner

from refgame_lib import InputError, Run
from refgame_lib.cli.commands import app
from tests.conftest import SHARED_DIRECTORY, format_arguments

GENERATOR_PATH = SHARED_DIRECTORY / "input-cases/make_cases.py"
GENERATOR = runpy.run_path(str(GENERATOR_PATH)) if GENERATOR_PATH.exists() else {"EXPECTED": {}}
BASELINE_WORDS = {
    "a",
    "near",
    "wall",
    "there",
    "is",
    "one",
    "here",
    "cow",
    "cat",
    "dog",
    "potted",
    "plant",
    "chair",
    "couch",
}


def observe_run(run):
    dataset, expert, layman = run.dataset, *run.partitions.values()
    contents = {image: dataset.get_path(image).read_bytes() for image in dataset.images.index}
    captions = run.captions_of(layman.train)
    return {
        "image_count": len(dataset.images),
        "caption_count": len(dataset.captions),
        "area_fractions": sorted(set(dataset.objects["area_fraction"])),
        "domains": {domain.name: [domain.unknown, *domain.known] for domain in run.domains},
        "unexpected_words": sorted(set(" ".join(dataset.captions["caption"]).split()) - BASELINE_WORDS),
        "layman_leak_image_ids": captions.loc[captions["caption"].str.contains("cow|plant"), "image"].tolist(),
        "duplicate_context_count": sum(len({contents[i] for i in context.images}) < 4 for context in run.contexts),
        "played_images_in_training": len({contents[i] for i in run.images} & {contents[i] for i in expert.train}),
        "contexts": [context.images for context in run.contexts],
    }


@pytest.mark.parametrize("name", GENERATOR["EXPECTED"])
def test_case_gives_its_expected_result(name, tmp_path, cache, monkeypatch):
    expected = GENERATOR["EXPECTED"][name]
    GENERATOR["generate_case"](name, tmp_path)
    monkeypatch.chdir(tmp_path)
    settings = {"backbone": "resnet18.a1_in1k", "image_size": 32, "contexts_per_domain": 1, "jobs": 1, "cache": cache}
    settings |= yaml.safe_load((tmp_path / "parameters.yaml").read_text()) | {"data": "data"}
    if expected.get("interface") == "cli":
        monkeypatch.setattr("nltk.data.path", [])
        result = CliRunner().invoke(app, ["run", *format_arguments(settings)])
        assert result.exit_code == 2 and re.search(expected["error_pattern"], result.output)
        assert "averaged_perceptron_tagger_eng.zip is damaged" in result.output
    elif expected["values"] is None:
        with pytest.raises(InputError, match=expected["error_pattern"]):
            observe_run(Run(**settings))
    else:
        observed = observe_run(Run(**settings))
        assert {key: observed[key] for key in expected["values"]} == expected["values"]
