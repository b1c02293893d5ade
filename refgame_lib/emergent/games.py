"""The 4x4 games: referents, tasks, goals, the utility and the curriculum.

Attribute values are the integers 0 to 7, shapes first. A referent, a goal and a guess are tuples of values.
A case is a (referent, task) pair. A-bot is the speaker and Q-bot is the listener.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product

import numpy as np

Values = tuple[int, ...]

SHAPES = ("circle", "square", "triangle", "star")
COLOURS = ("blue", "orange", "green", "pink")
VALUE_NAMES = SHAPES + COLOURS
REFERENTS: tuple[Values, ...] = tuple(product(range(4), range(4, 8)))
TASK_ATTRIBUTES = {"shape": (0,), "colour": (1,), "both": (0, 1)}
PAD_TOKEN = -1  # at position 1 of a one-token message
CURRICULUM_FRACTION = 0.25  # of the training episodes


def format_values(values: Values) -> str:
    """Return the English name of `values`, such as 'blue circle' for (0, 4)."""
    return " ".join(VALUE_NAMES[value] for value in reversed(values))


def get_goal(referent: Values, task: str) -> Values:
    """Return the values of `referent`, a (shape, colour) pair, that `task`, a key of `TASK_ATTRIBUTES`, requests."""
    return tuple(referent[attribute] for attribute in TASK_ATTRIBUTES[task])


@dataclass(frozen=True)
class Game:
    """The configuration of a game. The defaults are 4x4 Multitask.

    Attributes:
        tasks: Keys of `TASK_ATTRIBUTES`.
        vocabulary: Number of tokens.
        allow_repeats: Whether the second token of a message may equal the first.
        partial_credit: Utility, in [0, 1), of guessing one correct value when the task requests both.
        accept_pairs: Whether guessing the whole referent has utility 1 in a one-attribute task.
        curriculum: Whether the first `CURRICULUM_FRACTION` of training samples only one-attribute tasks.
        held_out: Referents that training never samples.

    Raises:
        ValueError: If a field is out of range, or the game has fewer messages than goals.
    """

    tasks: tuple[str, ...] = ("shape", "colour", "both")
    vocabulary: int = 8
    allow_repeats: bool = False
    partial_credit: float = 0.25
    accept_pairs: bool = True
    curriculum: bool = True
    held_out: tuple[Values, ...] = ()

    def __post_init__(self) -> None:
        if not self.tasks or not set(self.tasks) <= set(TASK_ATTRIBUTES):
            raise ValueError(f"`tasks` must be one or more of {', '.join(TASK_ATTRIBUTES)}, got {self.tasks}")
        if not 0 <= self.partial_credit < 1:
            raise ValueError(f"`partial_credit` must be in [0, 1), got {self.partial_credit}")
        if not set(self.held_out) < set(REFERENTS):
            raise ValueError(f"`held_out` must be a proper subset of REFERENTS, got {self.held_out}")
        if self.curriculum and set(self.tasks) == {"both"}:
            raise ValueError(f"`curriculum=True` requires a one-attribute task in `tasks`, got {self.tasks}")
        for length in (1, 2):
            goal_count = sum(len(goal) == length for goal in self.goals)
            if (message_count := len(self.list_messages(length))) < goal_count:
                shortage = f"{message_count} {length}-token messages for {goal_count} goals"
                raise ValueError(f"`vocabulary` is too small: {self.vocabulary} tokens give {shortage}")

    def list_messages(self, length: int) -> list[tuple[int, ...]]:
        """Return every valid message of `length` tokens."""
        tokens = range(self.vocabulary)
        return list(product(tokens, repeat=length) if self.allow_repeats else permutations(tokens, length))

    def utility(self, guess: Values, referent: Values, task: str) -> float:
        """Compute U(ŵ), the reward of both agents.

        Args:
            guess: The one or two values that Q-bot guesses.
            referent: The true (shape, colour) values.
            task: 'shape', 'colour' or 'both'.

        Returns:
            0, `partial_credit` or 1.
        """
        goal = get_goal(referent, task)
        if not set(guess) <= set(referent):  # contains an incorrect value
            return 0.0
        if guess == goal:
            return 1.0
        if set(guess) > set(goal):  # contains the goal and a correct value that was not requested
            return float(self.accept_pairs)
        return self.partial_credit if set(guess) < set(goal) else 0.0

    @property
    def has_single_attribute_tasks(self) -> bool:
        """Whether `tasks` contains both 'shape' and 'colour', so that every value is a goal."""
        return {"shape", "colour"} <= set(self.tasks)

    @cached_property
    def cases(self) -> list[tuple[Values, str]]:
        """Every (referent, task) pair, ordered by task. Defines the `case` axis of all arrays."""
        return [(referent, task) for task in self.tasks for referent in REFERENTS]

    @cached_property
    def goals(self) -> list[Values]:
        """The distinct goals: A-bot's inputs and Q-bot's actions."""
        return list(dict.fromkeys(get_goal(*case) for case in self.cases))

    @cached_property
    def case_goal(self) -> np.ndarray:
        """Indices into `goals`, shape [case]."""
        return np.array([self.goals.index(get_goal(*case)) for case in self.cases])

    @cached_property
    def case_referent(self) -> np.ndarray:
        """The referent's values, shape [case, attribute]."""
        return np.array([referent for referent, _ in self.cases])

    @cached_property
    def case_is_pair(self) -> np.ndarray:
        """Whether the task requests both attributes, shape [case]."""
        return np.array([task == "both" for _, task in self.cases])

    @cached_property
    def case_is_held_out(self) -> np.ndarray:
        """Whether the referent is in `held_out`, shape [case]."""
        return np.array([referent in self.held_out for referent, _ in self.cases])

    @cached_property
    def utilities(self) -> np.ndarray:
        """The utility of guessing each of `goals`, shape [case, guess]."""
        return np.array([[self.utility(guess, *case) for guess in self.goals] for case in self.cases])

    def sample_cases(self, noise: np.ndarray, progress: np.ndarray) -> np.ndarray:
        """Sample training cases uniformly, subject to `curriculum` and `held_out`.

        Args:
            noise: Uniform samples in [0, 1), of any shape.
            progress: Fraction of training completed, broadcastable to `noise`.

        Returns:
            Indices into `cases`, with the shape of `noise`.
        """
        training_cases = np.flatnonzero(~self.case_is_held_out)
        curriculum_cases = training_cases[~self.case_is_pair[training_cases]] if self.curriculum else training_cases
        samples = [cases[(noise * len(cases)).astype(int)] for cases in (curriculum_cases, training_cases)]
        return np.where(progress < CURRICULUM_FRACTION, *samples)


BASELINE = Game(tasks=("both",), vocabulary=4, allow_repeats=True, partial_credit=0.0, curriculum=False)
MULTITASK = Game()
GAMES = {"baseline": BASELINE, "multitask": MULTITASK}
