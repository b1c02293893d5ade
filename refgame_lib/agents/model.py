"""A captioner during games: it decodes captions, scores them, and takes likelihood steps.

torch is imported only where it is used, so that a notebook can show this code without waiting for it.
"""

import copy
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from refgame_lib.agents.decoder import BeamState, Hypothesis, Trace, beam_search, trace_tokens
from refgame_lib.agents.protocol import Image, stack_features
from refgame_lib.agents.search import MASKED_LOGIT, Search
from refgame_lib.agents.vocabulary import END
from refgame_lib.agents.word_encoder import ImageInputs

if TYPE_CHECKING:
    from refgame_lib.agents.captioner import Captioner
    from refgame_lib.agents.stepper import Stepper

SCORE_MARGIN = 1.0  # nats

_ENCODED_IMAGES: weakref.WeakKeyDictionary = weakref.WeakKeyDictionary()


class Candidate(NamedTuple):
    caption: str
    score: float  # summed log S1, in nats


class Model:
    """Wraps `captioner`, and caches its captions and scores for as long as its weights stay the same."""

    def __init__(self, captioner: "Captioner") -> None:
        self.captioner, self.vocabulary = captioner.eval(), captioner.vocabulary
        proxy = weakref.proxy(self)  # a reference cycle would keep each game's learner until a full collection
        self.decode_captions = lru_cache(20_000)(partial(Model._decode_captions, proxy))
        self.score_tokens = lru_cache(20_000)(partial(Model._score_tokens, proxy))

    def __getstate__(self) -> dict[str, Any]:
        """Copies leave the caches behind, because those refer to this object."""
        caches = ("decode_captions", "score_tokens", "stepper")
        return {name: value for name, value in vars(self).items() if name not in caches} | {"last_search": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Model.__init__(self, state["captioner"])
        vars(self).update(state)

    def say(self, images: Sequence[Image], search: Search) -> str:
        """Return the best caption that `search` finds for `images[0]`, with the other `images` as its memory."""
        return self.decode_captions(tuple(images), search)[0].caption

    def list_candidates(self, images: Sequence[Image], search: Search, count: int) -> tuple[Candidate, ...]:
        """Return up to `count` captions for `images[0]`, best first, from a beam at least that wide; see `say`."""
        return self.decode_captions(tuple(images), replace(search, beam=max(search.beam, count), result_count=count))

    def scores(self, caption: str, images: Sequence[Image]) -> np.ndarray:
        """Return the log-likelihood of `caption` under each of `images`, in nats."""
        ordered = tuple(sorted(images, key=lambda image: image.data))  # so that their order cannot affect rounding
        return self.score_tokens(caption, ordered).sum(0, dtype=float)[[ordered.index(image) for image in images]]

    def trace_caption(self, caption: str, images: Sequence[Image], search: Search) -> Trace:
        """Return S0, S1 and the belief at each token of `caption`. `images` and `search` are as in `say`."""
        return trace_tokens(self._start_search(images, search), self.vocabulary.encode(caption))

    @cached_property
    def stepper(self) -> "Stepper":
        from refgame_lib.agents.stepper import Stepper

        return Stepper(self.captioner)

    def prepare_inputs(self, images: Sequence[Image]) -> ImageInputs:
        """Return what the captioner's trainable layers receive for `images`."""
        if not (encoder := self.captioner.encoder):
            return ImageInputs(stack_features(images))
        cache = _ENCODED_IMAGES.setdefault(encoder, {})  # shared with this model's learners
        for image in set(images) - cache.keys():  # one at a time, so that rounding does not depend on the others
            cache[image] = self.captioner.prepare_inputs(stack_features([image]))
        return ImageInputs(*map(np.concatenate, zip(*(cache[image] for image in images), strict=True)))

    def embed_images(self, images: Sequence[Image]) -> Any:
        """Return the embeddings of `images`, as a tensor (images, embedding)."""
        import torch

        with torch.no_grad():
            return self.captioner.see(torch.from_numpy(self.prepare_inputs(images).features))

    def _start_search(self, images: Sequence[Image], search: Search) -> BeamState:
        return BeamState(self.stepper, self.embed_images(images), search, self.prepare_inputs(images).log_ratios)

    def _decode_captions(self, images: tuple[Image, ...], search: Search) -> tuple[Candidate, ...]:
        """Return the `search.result_count` best captions."""
        return tuple(
            Candidate(self.vocabulary.decode(tokens), score) for score, tokens in self._run_search(images, search)
        )

    def _run_search(self, images: tuple[Image, ...], search: Search) -> list[Hypothesis]:
        return beam_search(self._start_search(images, search))

    def _score_tokens(self, caption: str, images: tuple[Image, ...]) -> np.ndarray:
        """Return the log-probability (tokens, images) of each token, from the start symbol to the end symbol."""
        import torch

        with torch.no_grad():
            scores = -self.captioner.compute_caption_losses(
                [caption] * len(images), self.prepare_inputs(images)
            ).numpy()
        scores.flags.writeable = False
        return scores


class Learner(Model):
    """A trainable copy of `model`. `rate` is Adam's learning rate."""

    def __init__(self, model: Model, rate: float) -> None:
        super().__init__(copy.deepcopy(model.captioner))
        self.rate = rate
        if self.captioner.encoder:
            self.captioner.evidence_weight.requires_grad_(False)
        self.last_search: dict[Image, BeamState] = {}  # by its target
        self.last_scores: dict[tuple, float] = {}  # by the images and the parameters of the search
        self.reset_optimizer()

    def reset_optimizer(self) -> None:
        """Discard Adam's moments."""
        self.moments: dict[int, tuple] = {}

    def likelihood_step(self, caption: str, image: Image) -> None:
        """Take one Adam step on the mean cross-entropy of `caption` given `image`."""
        from refgame_lib.agents.gradient import backpropagate

        tokens, inputs = self.vocabulary.encode(caption), self.prepare_inputs([image])
        # Reuse the activations that `beam_search` cached for `tokens`.
        if image in self.last_search and (activations := self.last_search[image].get_activations(tokens)):
            backpropagate(self.captioner, inputs, tokens, *activations)
        else:
            self.captioner.compute_caption_losses([caption], inputs).mean().backward()
        self.apply_gradients()

    def apply_gradients(self) -> None:
        """Take one Adam step along the accumulated gradients. BatchNorm keeps its running statistics."""
        from refgame_lib.agents.gradient import take_adam_step

        take_adam_step(list(self.captioner.parameters()), self.moments, self.rate)
        self.decode_captions.cache_clear()
        self.score_tokens.cache_clear()
        self.last_search.clear()
        vars(self).pop("stepper", None)

    def _run_search(self, images: tuple[Image, ...], search: Search) -> list[Hypothesis]:
        """One step changes the best score little, so most hypotheses can be dropped early. If none ends, try again."""
        last_score = self.last_scores.get((images, search)) if search.result_count == 1 else None
        for min_score in [*([] if last_score is None else [last_score - SCORE_MARGIN]), MASKED_LOGIT / 2]:
            self.last_search = {images[0]: self._start_search(images, search)}
            hypotheses = beam_search(self.last_search[images[0]], min_score)
            if hypotheses[0].tokens[-1:] == (END,):
                break
        self.last_scores[images, search] = hypotheses[0].score
        return hypotheses
