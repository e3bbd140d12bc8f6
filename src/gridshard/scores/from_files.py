"""Scoring some starts of a forecast in files, a few megabytes at a time."""

import itertools
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from gridshard.scores.areas import Areas
from gridshard.scores.pairing import Pairing, positions_in
from gridshard.scores.question import Maps, Question, Share
from gridshard.scores.sums import Sums
from gridshard.sources.series import Series
from gridshard.sources.slabs import SLAB_BYTES, slab_size
from gridshard.threads import ordered_map

Piece = tuple[np.ndarray, list[int]]  # starts with the same members, and some of the forecast's channels


@dataclass(frozen=True)
class Scored:
    sums: Sums
    # (start, channel, lead): the forecast's mean squared error over the map, or NaN if it was not scored.
    squared_errors: np.ndarray


def score_starts(pairing: Pairing, question: Question, threads: int) -> Scored:
    areas, sums = Areas.of(pairing.truth.grid, question.options.regions), Sums(question)
    errors = np.full((len(pairing.forecast), len(question.channels), len(question.leads)), np.nan)
    is_thread_safe = all(
        one.chunking.thread_safe for one in (pairing.forecast, pairing.truth, pairing.climate) if one
    )
    work = partial(_shares_of, pairing, question, areas)
    for found in ordered_map(work, _pieces(pairing.forecast), threads if is_thread_safe else 1):
        for starts, shares in found:
            sums.add(shares)
            for _, (_, channel, lead), terms in (
                one for one in shares if one.score == "rmse" and not one.place[0]
            ):
                with np.errstate(invalid="ignore"):
                    errors[starts, channel, lead] = terms[:, 0, 0] / terms[:, 1, 0]
    return Scored(sums, errors)


def channel_groups(forecast: Series) -> list[list[int]]:
    """The channels that are read together: those of one chunk, or enough small ones to fill a slab."""
    groups: list[list[int]] = [[]]
    least = SLAB_BYTES * len(forecast.channels) / forecast.decoded_step_bytes
    for n in range(len(forecast.channels)):
        if len(groups[-1]) >= least and n not in forecast.chunking.joined_channels:
            groups.append([])
        groups[-1].append(n)
    return groups


def _pieces(forecast: Series) -> Iterator[Piece]:
    most, groups = slab_size(forecast)[0], channel_groups(forecast)
    changes = np.flatnonzero((forecast.present[1:] != forecast.present[:-1]).any(1)) + 1
    for run in np.split(np.arange(len(forecast)), changes):
        yield from itertools.product((run[n : n + most] for n in range(0, len(run), most)), groups)


def _shares_of(
    pairing: Pairing, question: Question, areas: Areas, piece: Piece
) -> list[tuple[np.ndarray, list[Share]]]:
    starts, chosen = piece
    places = pairing.places[chosen]
    leads, channels = np.unique(places[:, 1]), np.unique(places[:, 0])
    valid = pairing.valid_steps[starts]
    if (valid[:, leads] < 0).all():
        return []
    forecast = _read(pairing.forecast.with_channels(chosen), starts)
    has_member = pairing.forecast.present[starts[0], : forecast.shape[1]]
    forecast = forecast if has_member.all() else forecast[:, has_member]
    names = [question.channels[n].name for n in channels]
    truth = _Frames(pairing.truth, names, np.c_[valid[:, leads], pairing.start_steps[starts]])
    climate = (
        _Frames(pairing.climate, names, pairing.climate_steps[starts][:, leads]) if pairing.climate else None
    )
    found = []
    for n, (channel, lead) in enumerate(places.tolist()):
        if (own := np.flatnonzero(valid[:, lead] >= 0)).size:
            name, scored = question.channels[channel].name, starts[own]
            maps = Maps(
                channel,
                lead,
                forecast[:, :, n] if len(own) == len(starts) else forecast[own, :, n],
                truth.at(name, valid[own, lead]),
                truth.at(name, pairing.start_steps[scored]),
                climate.at(name, pairing.climate_steps[scored, lead]) if climate else None,
            )
            found.append((scored, question.shares(maps, areas)))
    return found


class _Frames:
    """Some steps and channels of a series without members. Any others are NaN."""

    def __init__(self, series: Series, names: list[str], steps: np.ndarray) -> None:
        self._steps, self._shape = np.unique(steps[steps >= 0]), series.grid.shape
        self._maps = {}
        if own := [n for n, channel in enumerate(series.channels) if channel.name in names]:
            values = _read(series.with_channels(own), self._steps)
            self._maps = {series.channels[channel].name: values[:, 0, n] for n, channel in enumerate(own)}

    def at(self, name: str, steps: np.ndarray) -> np.ndarray:
        if name not in self._maps:
            return np.full((len(steps), *self._shape), np.nan, np.float32)
        maps = self._maps[name][positions_in(self._steps, steps)]
        maps[steps < 0] = np.nan
        return maps


def _read(series: Series, steps: np.ndarray) -> np.ndarray:
    part = series.select(steps)
    with closing(part.open()) as reader:
        return reader.read(range(len(part)), range(part.present.shape[1]))
