"""The judging stage: the judge's choice for stored captions. The run folder keeps each, so it is computed once."""

import pandas as pd

from refgame_lib.data.siglip import ModelUnavailableError, Siglip
from refgame_lib.experiments.contexts import ContextStage
from refgame_lib.game.loop import select_argmax
from refgame_lib.judges.demo import DemoJudge
from refgame_lib.judges.photos import PhotoJudge
from refgame_lib.runtime.errors import logger
from refgame_lib.runtime.locks import hold_lock
from refgame_lib.runtime.seeds import create_rng

TABLE_NAME, KEY_COLUMNS = "tables/judgments.parquet", ["context", "caption"]


class JudgingStage:
    """The judge of the contexts in `contexts`."""

    def __init__(self, contexts: ContextStage) -> None:
        self.contexts, self.folder, settings = contexts, contexts.folder, contexts.settings
        siglip = Siglip(self.folder.store, settings.device)
        self.judge = DemoJudge() if settings.is_demo_world else PhotoJudge(siglip, contexts.inputs.workers)
        self.unavailable_reason = "" if settings.judge else "the setting `judge` is false"

    def judge_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return `rows` with `judge_correct`: 1 if the judge finds the target, 0 if not, and NaN without a judge."""
        keys = rows[KEY_COLUMNS].drop_duplicates()
        choices = self._read_choices()
        missing = [key for key in keys.itertuples(index=False, name=None) if key not in choices]
        if missing and not self.unavailable_reason:
            try:
                choices |= self._add_choices(missing)
            except ModelUnavailableError as error:
                self.unavailable_reason = str(error)
                logger.warning(f"There is no judge accuracy: {error}. All other results are unaffected.")
        triples = rows[[*KEY_COLUMNS, "target"]].itertuples(index=False, name=None)
        values = [choices[key[:2]] == key[2] if key[:2] in choices else None for key in triples]
        is_related = rows[["speaker", "listener"]].isin(self._list_related_agents()).any(axis=1)
        return rows.assign(judge_correct=pd.Series(values, rows.index, float).mask(is_related))

    def _list_related_agents(self) -> list[str]:
        """Agents built on the judge's model. The judge is not independent of their games."""
        records = self.folder.record.get("agents", {})
        return ["adaptive", *(name for name, record in records.items() if record.get("uses_judge_model"))]

    def _read_choices(self) -> dict[tuple, object]:
        table = self.folder.read(TABLE_NAME)
        return {} if table is None else table.set_index(KEY_COLUMNS)["choice"].to_dict()

    def _add_choices(self, keys: list[tuple]) -> dict[tuple, object]:
        images = {game.context.id: game.images for game in self.contexts.game_contexts}
        scores = self.judge.score_captions([caption for _, caption in keys], [images[number] for number, _ in keys])
        # A tie is drawn by the caption, and so cannot favor the target or a position.
        indices = [
            select_argmax(row - row.min() + 1, create_rng("judge", *key)) for key, row in zip(keys, scores, strict=True)
        ]
        choices = [images[number][index].id for (number, _), index in zip(keys, indices, strict=True)]
        table = pd.DataFrame(keys, columns=KEY_COLUMNS).assign(choice=choices, judge=self.judge.name)
        with hold_lock(self.folder.folder / ".judgments.lock"):
            table = pd.concat([self.folder.read(TABLE_NAME), table]).drop_duplicates(KEY_COLUMNS)
            self.folder.write(TABLE_NAME, table.to_parquet(index=False))
        return self._read_choices()
