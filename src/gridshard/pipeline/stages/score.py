"""`score`: the running sums of one block of a forecast's starts."""

from dataclasses import dataclass

from gridshard.pipeline.cache import RunningJob
from gridshard.pipeline.stage import Cost, Stage
from gridshard.pipeline.stages.costs import decoded_bytes, fetched_bytes, reader_memory
from gridshard.scores.from_files import Scored, channel_groups, score_starts
from gridshard.scores.pairing import Pairing
from gridshard.scores.question import Question
from gridshard.sources.series import Series


@dataclass(frozen=True)
class Score(Stage):
    rule, version = "score", 2

    pairing: Pairing
    question: Question

    @property
    def _read(self) -> list[Series]:
        return [
            series for series in (self.pairing.forecast, self.pairing.truth, self.pairing.climate) if series
        ]

    def opened_paths(self) -> set[str]:
        return set().union(*(series.opened_paths() for series in self._read))

    def cost(self) -> Cost:
        forecast, question = self.pairing.forecast, self.question
        piece = forecast.with_channels(max(channel_groups(forecast), key=len))
        # The members, their errors, and a few maps in float64.
        per_thread = (
            reader_memory(piece) + 3 * piece.step_bytes + 16 * piece.frame_bytes // len(piece.channels)
        )
        numbers = 32 + question.options.spectra * forecast.grid.shape[1]
        places = len(question.systems) * len(forecast.channels) * (1 + len(question.options.regions))
        reads, fetches = (sum(map(size, self._read)) for size in (decoded_bytes, fetched_bytes))
        return Cost(reads, 0, 0, 16 * places * numbers, per_thread, fetches=fetches)

    def run(self, job: RunningJob) -> Scored:
        return score_starts(self.pairing, self.question, job.threads)
