"""Part-of-speech tagging, for counting adjectives."""

import io
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path

from refgame_lib.data.demo import ADJECTIVES
from refgame_lib.runtime.errors import InputError
from refgame_lib.settings import Settings

Tagger = Callable[[list[str]], list[tuple[str, str]]]
PACKAGE = "averaged_perceptron_tagger_eng"


def load_tagger(settings: Settings) -> Tagger:
    """Return the tagger for `settings`: the demo world's exact lexicon, or NLTK's perceptron, fetched if need be."""
    if settings.is_demo_world:
        return lambda words: [(word, "JJ" if word in ADJECTIVES else "X") for word in words]
    import nltk  # slow to import

    if settings.data and (adjacent_directory := str(Path(settings.data).parent / "nltk_data")) not in nltk.data.path:
        nltk.data.path.append(adjacent_directory)
    # NLTK gives its reasons, such as a group-writable directory or a proxy, only as warnings and printed text.
    with warnings.catch_warnings(record=True, action="always") as caught:
        printed = io.StringIO()
        try:
            try:
                return nltk.PerceptronTagger().tag
            except LookupError:
                nltk.download(PACKAGE, quiet=True, print_error_to=printed)
                return nltk.PerceptronTagger().tag
        except LookupError:
            causes = [str(warning.message) for warning in caught if warning.category is not ResourceWarning]
            causes.append(" ".join(printed.getvalue().replace("[nltk_data]", "").split()))
        except (zipfile.BadZipFile, OSError, ValueError) as error:
            paths = [path for directory in nltk.data.path for path in Path(directory).glob(f"taggers/{PACKAGE}*")]
            causes = [f"{error}. If {' or '.join(map(str, paths)) or 'a file'} is damaged, delete it."]
    raise InputError(
        f"NLTK's tagger cannot be loaded or downloaded: {' '.join(dict.fromkeys(causes))}\nTo install it by hand, run "
        f"`python -m nltk.downloader -d nltk_data {PACKAGE}` on a connected machine; then put nltk_data/ beside the "
        "data folder, or name it in NLTK_DATA."
    )
