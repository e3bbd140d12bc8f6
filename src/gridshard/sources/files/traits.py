"""Telling apart fields that share a name, such as an ensemble's mean and its spread.

It is decided for a whole source, since one of two such fields may be on Friday's file and the other on
Saturday's. A name changes only if the source holds more than one field under it.
"""

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from gridshard.sources.files.header import Layers, Trait, Variable
from gridshard.units import duration_text

Namesakes = list[Variable]
_MOST_PRODUCERS = 200  # with more, what differs is a time of writing or the like, and duplicates stay such


def tell_apart(variables: Sequence[Variable], by_origin: bool) -> list[Variable]:
    """Rename variables so that each name is one field. They keep their order, and some may be added.

    With `by_origin`, fields from different producers that would be duplicates are told apart too.
    """
    rules = [_by_field, _by_ensemble, _by_nowcast_lead, _by_month, _by_period, _by_layer]
    changed: dict[int, Namesakes] = {}
    for name, family in _by_name(variables).items():
        if not any(each.traits for each in family) or _are_alike(family):
            continue
        told = family
        for rule in rules + [_by_origin] * by_origin:
            told = [each for namesakes in _by_name(told).values() for each in rule(namesakes)]
        # The shared name stands for all its fields, unless one of them has kept it.
        shared = "" if any(each.name == name for each in told) else name
        for each in told:
            changed.setdefault(id(each.stored), []).append(
                replace(each, shared_name=shared) if shared else each
            )
    kept = {id(each.stored) for each in variables} - set(changed)
    return [
        new
        for old in variables
        for new in ([old] if id(old.stored) in kept else changed.pop(id(old.stored), []))
    ]


def _by_name(variables: Sequence[Variable]) -> dict[str, Namesakes]:
    named: dict[str, Namesakes] = {}
    for each in variables:
        named.setdefault(each.name, []).append(each)
    return named


def _are_alike(family: Namesakes) -> bool:
    """True of most names. No rule would change one, and a large archive has a million variables."""
    first = family[0]
    alike = all(each.traits == first.traits and bool(each.members) == bool(first.members) for each in family)
    return alike and not _values(first, "lead") and "month" not in _values(first, "period")


def _by_field(namesakes: Namesakes) -> Namesakes:
    values = [_values(each, "field") for each in namesakes]
    editions = [_values(each, "origin").get("edition") for each in namesakes]

    def differs(key: str) -> bool:
        having = {(own[key], edition) for own, edition in zip(values, editions, strict=True) if key in own}
        lacking = {edition for own, edition in zip(values, editions, strict=True) if key not in own}
        # GRIB 1 lacks most of GRIB 2's keys, and an archive may change from one to the other.
        return len({value for value, _ in having}) > 1 or any(edition in lacking for _, edition in having)

    return _with_keys_in_names(namesakes, values, differs)


def _by_ensemble(namesakes: Namesakes) -> Namesakes:
    """A field without a member number, beside an ensemble of it, is not one of the members."""
    members = {member for each in namesakes for member in each.members or ()}
    if len(members) < 2 or all(each.members for each in namesakes):
        return namesakes
    note = (
        "its messages without a member number are not part of the ensemble, and are read as "
        f"'{namesakes[0].name}_deterministic'."
    )
    return [
        replace(each, notes=(*each.notes, note)) if each.members else _with_suffix(each, "deterministic")
        for each in namesakes
    ]


def _by_nowcast_lead(namesakes: Namesakes) -> Namesakes:
    """A nowcast's images may be in one file, or each in its own."""
    stated = [_values(each, "lead") for each in namesakes]
    leads = [float(next(iter(own.values()), 0)) for own in stated]
    at_time: dict[tuple[float, Layers | None], float] = {}
    share_a_time = any(
        at_time.setdefault((_times(each)[0], each.levels), lead) != lead
        for each, lead in zip(namesakes, leads, strict=True)
    )
    if not share_a_time and not any("forecast" in own for own in stated):
        return namesakes
    return [replace(each, leads=Layers((lead,), "s")) for each, lead in zip(namesakes, leads, strict=True)]


def _by_month(namesakes: Namesakes) -> Namesakes:
    """If every message covers a calendar month from its start, the months' lengths are no leads."""
    if not all("month" in _values(each, "period") and each.leads for each in namesakes):
        return namesakes
    leads = {each.leads.values for each in namesakes if each.leads}
    if len(leads) < 2 or max(map(len, leads)) > 1:
        return namesakes
    return [replace(each, leads=Layers((0.0,), "s", incidental=True)) for each in namesakes]


def _by_period(namesakes: Namesakes) -> Namesakes:
    if not _differ_in_one_place(namesakes, "period"):
        return namesakes
    periods = [next(iter(_values(each, "period").values()), "") for each in namesakes]
    told = [
        _with_suffix(each, *filter(None, [period])) for each, period in zip(namesakes, periods, strict=True)
    ]
    # A forecast's first six hours are a total from its start, and also its first total over six hours.
    for each in (each for each, period in zip(namesakes, periods, strict=True) if period == "fromstart"):
        forecast_leads = sorted(next(trait.at for trait in each.traits if trait.kind == "period"))
        for n, lead in enumerate(each.leads.values if each.leads else ()):
            length = forecast_leads[0] if len(forecast_leads) == 1 else float(lead)
            if each.leads and (period := f"over{duration_text(int(length))}") in periods:
                told.append(
                    _with_suffix(replace(each, leads=replace(each.leads, values=(lead,), first=n)), period)
                )
    return told


def _by_layer(namesakes: Namesakes) -> Namesakes:
    """Layers that start at the same level are named by both of their surfaces."""
    if not _differ_in_one_place(namesakes, "layer"):
        return namesakes

    def renamed(variable: Variable) -> Variable:
        ends = list(_values(variable, "layer").values())
        if not ends or variable.levels is None:
            return variable
        layers = tuple(f"{level:g}-{ends[0]}" for level in variable.levels.values)
        return replace(variable, levels=replace(variable.levels, values=layers))

    return list(map(renamed, namesakes))


def _by_origin(namesakes: Namesakes) -> Namesakes:
    """Producers are told apart where they run side by side, and not where one takes over from another."""
    values = [_values(each, "origin") for each in namesakes]
    producers: dict[Hashable, Namesakes] = {}
    for own, each in zip(values, namesakes, strict=True):
        producers.setdefault(tuple(own.items()), []).append(each)
    if len(producers) > _MOST_PRODUCERS:
        return namesakes
    pairs = itertools.combinations(producers.values(), 2)
    differing: set[str] = set()
    for one, other in (pair for pair in pairs if _side_by_side(*pair)):
        ours, theirs = _values(one[0], "origin"), _values(other[0], "origin")
        differing.add(next(key for key in ours | theirs if ours.get(key) != theirs.get(key)))
    return _with_keys_in_names(namesakes, values, differing.__contains__)


def _side_by_side(one: Namesakes, other: Namesakes) -> bool:
    """Whether two producers give the same field: at most of their times, or from different centres."""
    times = [{time for each in side for time in _times(each)} for side in (one, other)]
    shared = len(times[0] & times[1])
    centres = {_values(side[0], "origin").get("centre") for side in (one, other)}
    if not shared or (len(centres) == 1 and 2 * shared <= max(map(len, times))):
        return False
    at_time: dict[float, Namesakes] = {}
    for each in one:
        for time in _times(each):
            at_time.setdefault(time, []).append(each)
    return any(
        _overlap(ours, theirs)
        for theirs in other
        for time in _times(theirs)
        for ours in at_time.get(time, ())
    )


def _times(variable: Variable) -> list[float]:
    return variable.time.values.tolist() if variable.time else [0]


def _overlap(one: Variable, other: Variable) -> bool:
    """Whether two variables share a member, a level and a lead."""
    axes = [
        (each.members, each.levels and each.levels.values, each.leads and each.leads.values)
        for each in (one, other)
    ]
    return all(not ours or not theirs or set(ours) & set(theirs) for ours, theirs in zip(*axes, strict=True))


def _differ_in_one_place(namesakes: Namesakes, kind: str) -> bool:
    seen: dict[float, str] = {}
    traits: set[Trait] = {trait for each in namesakes for trait in each.traits if trait.kind == kind}
    return any(seen.setdefault(place, trait.value) != trait.value for trait in traits for place in trait.at)


def _values(variable: Variable, kind: str) -> dict[str, str]:
    return {trait.key: trait.value for trait in variable.traits if trait.kind == kind}


def _with_keys_in_names(
    namesakes: Namesakes, values: list[dict[str, str]], differs: Callable[[str], bool]
) -> Namesakes:
    """Add `key=value` to the names, for each key that differs and tells more apart than those before it."""
    chosen: list[str] = []
    fields = 1
    for key in filter(differs, dict.fromkeys(key for own in values for key in own)):
        count = len({tuple(own.get(each) for each in (*chosen, key)) for own in values})
        if count > fields:
            chosen, fields = [*chosen, key], count
    return [
        _with_suffix(each, *(f"{key}={own[key]}" for key in chosen if key in own))
        for each, own in zip(namesakes, values, strict=True)
    ]


def _with_suffix(variable: Variable, *words: str) -> Variable:
    if not words:
        return variable
    suffix = "".join(f"_{word}" for word in words)
    return replace(variable, name=variable.name + suffix, full_name=variable.path + suffix)
