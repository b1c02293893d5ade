"""RSA LH without forgetting, after Hawkins et al. 2020: a KL anchor, and rehearsal."""

from dataclasses import dataclass, field

from refgame_lib.agents.protocol import Outcome
from refgame_lib.agents.speakers import PaperSpeaker
from refgame_lib.agents.vocabulary import PAD
from refgame_lib.beyond.training_index import TrainingImageIndex
from refgame_lib.runtime.seeds import create_rng


@dataclass(kw_only=True)
class AnchoredSpeaker(PaperSpeaker):
    index: TrainingImageIndex
    kl_weight: float = 8.0  # the weight of the KL term
    rehearsal_count: int = 1  # earlier successes in each step
    neighbor_count: int = 20  # training images from which the anchors are drawn
    successes: list[Outcome] = field(default_factory=list, init=False, compare=False)

    def start_context(self) -> None:
        """Keep the optimizer, because the first steps of a new Adam move every weight by the full rate."""
        self.memories = {}

    def learn_from_success(self, success: Outcome) -> None:
        """Take one step on `success` and on earlier ones, with a KL penalty on similar training images."""
        import torch

        from refgame_lib.agents.captioner import pad_sequences

        rng, pretrained = create_rng("anchor", len(self.successes)), self.pretrained.model
        outcomes = [success, *(self.successes[n] for n in rng.permutation(len(self.successes))[: self.rehearsal_count])]
        neighbors, count = self.index.find_nearest_neighbors(success.target, self.neighbor_count), len(outcomes)
        anchors = [neighbors[index] for index in rng.integers(len(neighbors), size=count + 1)]
        images = [outcome.target for outcome in outcomes] + [image for image, _ in anchors]
        # The KL term keeps the speaker's captions from spreading to the neighbors, and preserves people's captions.
        captions = 2 * [outcome.caption for outcome in outcomes] + [str(rng.choice(anchors[-1][1]))]
        tokens = pad_sequences([pretrained.vocabulary.encode(caption) for caption in captions])[: self.search.max_steps]
        is_token, inputs = tokens != PAD, pretrained.prepare_inputs(images)
        with torch.no_grad():
            embedded = pretrained.embed_images(images)  # the image projection stays frozen
            anchor_ratios = inputs.select_rows(slice(count, None)).log_ratios
            reference = pretrained.captioner(embedded[count:], tokens[:, count:], 0, anchor_ratios)
        current = self.model.captioner(embedded, tokens, 0, inputs.log_ratios)  # (length, batch, symbols)
        cross_entropy = -current[:, :count].gather(2, tokens[:, :count, None])[is_token[:, :count]].mean()
        divergence = (reference.exp() * (reference - current[:, count:])).sum(2)[is_token[:, count:]].mean()
        (cross_entropy + self.kl_weight * divergence).backward()
        self.model.apply_gradients()
        self.successes.append(success)
