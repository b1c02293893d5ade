"""Groundedness, its chance level, accuracy and compositionality. Leading axes (checkpoint, run) are preserved."""

import numpy as np

from refgame_lib.emergent.games import PAD_TOKEN, VALUE_NAMES, Game, Values
from refgame_lib.emergent.training import validate_minimum


def value_shares(messages: np.ndarray, referents: np.ndarray, vocabulary: int) -> np.ndarray:
    """Compute C(u, a) / C(u): the fraction of the occurrences of token u whose referent has value a.

    Args:
        messages: Tokens, shape [..., case, position]. `PAD_TOKEN` is ignored.
        referents: Attribute values, shape [case, attribute].
        vocabulary: Number of tokens.

    Returns:
        Fractions of shape [..., token, value]. The row of an unused token is 0.
    """
    case_counts = (messages[..., None] == np.arange(vocabulary)).sum(-2)  # [..., case, token]
    has_value = (referents[..., None] == np.arange(referents.max() + 1)).any(-2)  # [case, value]
    token_counts, joint_counts = case_counts.sum(-2), case_counts.swapaxes(-1, -2) @ has_value  # C(u), C(u, a)
    return joint_counts / np.maximum(token_counts, 1)[..., None]


def groundedness(messages: np.ndarray, referents: np.ndarray, vocabulary: int) -> np.ndarray:
    """Compute G: each token's maximum of `value_shares`, averaged over the vocabulary.

    Args:
        messages: Tokens, shape [..., case, position].
        referents: Attribute values, shape [case, attribute].
        vocabulary: Number of tokens.

    Returns:
        G in [0, 1], shape [...].
    """
    return value_shares(messages, referents, vocabulary).max(-1).mean(-1)


def is_correct_guess(game: Game, guesses: np.ndarray) -> np.ndarray:
    """Test which guesses have utility 1. Accuracy is the mean of the result.

    Args:
        game: The game played.
        guesses: Indices into `game.goals`, shape [..., case].

    Returns:
        Booleans of shape [..., case].
    """
    return game.utilities[np.arange(len(game.cases)), guesses] == 1


def is_compositional_message(game: Game, messages: np.ndarray) -> np.ndarray:
    """Test which messages consist of the one-token messages for the referent's shape and colour, in either order.

    Args:
        game: The game played.
        messages: Tokens, shape [..., case, position].

    Returns:
        Booleans of shape [..., case]. Their mean over two-attribute cases is the `own_words` column.

    Raises:
        ValueError: If `game.tasks` lacks 'shape' or 'colour'.
    """
    if not game.has_single_attribute_tasks:
        raise ValueError(f"`game.tasks` must contain 'shape' and 'colour', got {game.tasks}")
    single_value_cases = [list(game.case_goal).index(game.goals.index((value,))) for value in range(len(VALUE_NAMES))]
    value_tokens = messages[..., single_value_cases, 0][..., game.case_referent]  # [..., case, attribute]
    return (np.sort(value_tokens) == np.sort(messages)).all(-1)


def _encode_cases(game: Game, codebook: dict[Values, tuple[int, ...]]) -> np.ndarray:
    """Return padded messages of shape [case, position]. `codebook` maps each goal to its tokens."""
    return np.array([(*codebook[goal], PAD_TOKEN)[:2] for goal in game.goals])[game.case_goal]


def perfect_code(game: Game) -> np.ndarray:
    """Build the code that assigns one token to each value.

    Args:
        game: The game to encode. With a vocabulary of 4, each token encodes one shape and one colour.

    Returns:
        Messages of shape [case, position].
    """
    return _encode_cases(game, {goal: tuple(value % game.vocabulary for value in goal) for goal in game.goals})


def random_code(game: Game, generator: np.random.Generator) -> np.ndarray:
    """Sample an unambiguous code: each goal gets a distinct random message with as many tokens as it has values.

    Args:
        game: The game to encode.
        generator: The source of randomness.

    Returns:
        Messages of shape [case, position].
    """
    unused_messages = {length: generator.permutation(game.list_messages(length)).tolist() for length in (1, 2)}
    return _encode_cases(game, {goal: unused_messages[len(goal)].pop() for goal in game.goals})


def chance(game: Game, samples: int = 2000, seed: int = 0) -> float:
    """Estimate the chance level of groundedness.

    Args:
        game: The game to encode.
        samples: Number of codes to sample with `random_code`.
        seed: Seed of the random generator.

    Returns:
        The mean G of the sampled codes.
    """
    validate_minimum(1, samples=samples)
    generator = np.random.default_rng(seed)
    codes = np.stack([random_code(game, generator) for _ in range(samples)])
    return float(groundedness(codes, game.case_referent, game.vocabulary).mean())
