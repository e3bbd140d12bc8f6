"""Telling apart fields that share a name, such as an ensemble's mean and its spread.

Names are chosen for the whole source and not per file, since the mean may be in one file and the spread in
another. A name changes only if several fields share it.
"""

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from gridshard.sources.files.header import Layers, Trait, Variable
from gridshard.units import duration_text

Namesakes = list[Variable]
# With more producers than this, the differing key is something like a creation time. The fields then count as
# duplicates.
_MOST_PRODUCERS = 200


def tell_apart(variables: Sequence[Variable], by_origin: bool) -> list[Variable]:
    """Rename variables so that each name is one field. They keep their order, and some may be added.

    With `by_origin`, fields from different producers that would be duplicates are told apart too.
    """
    rules = [_by_field, _by_ensemble, _by_nowcast_lead, _by_month, _by_period, _by_layer]
    changed: dict[int, Namesakes] = {}
    for name, family in _by_name(variables).items():
        if not any(variable.traits for variable in family) or _are_alike(family):
            continue
        told = family
        for rule in rules + [_by_origin] * by_origin:
            told = [variable for namesakes in _by_name(told).values() for variable in rule(namesakes)]
        # The original name selects all of these fields, unless one of them has kept it.
        shared = "" if any(variable.name == name for variable in told) else name
        for variable in told:
            changed.setdefault(id(variable.stored), []).append(
                replace(variable, shared_name=shared) if shared else variable
            )
    kept = {id(variable.stored) for variable in variables} - set(changed)
    return [
        new
        for old in variables
        for new in ([old] if id(old.stored) in kept else changed.pop(id(old.stored), []))
    ]


def _by_name(variables: Sequence[Variable]) -> dict[str, Namesakes]:
    named: dict[str, Namesakes] = {}
    for variable in variables:
        named.setdefault(variable.name, []).append(variable)
    return named


def _are_alike(family: Namesakes) -> bool:
    """Whether no rule would rename these variables.

    This shortcut holds for most names, and matters since a large archive has a million variables.
    """
    first = family[0]
    alike = all(
        variable.traits == first.traits and bool(variable.members) == bool(first.members)
        for variable in family
    )
    return alike and not _values(first, "lead") and "month" not in _values(first, "period")


def _by_field(namesakes: Namesakes) -> Namesakes:
    values = [_values(variable, "field") for variable in namesakes]
    editions = [_values(variable, "origin").get("edition") for variable in namesakes]

    def differs(key: str) -> bool:
        having = {(own[key], edition) for own, edition in zip(values, editions, strict=True) if key in own}
        lacking = {edition for own, edition in zip(values, editions, strict=True) if key not in own}
        # GRIB 1 lacks most of GRIB 2's keys, and an archive may change from one to the other.
        return len({value for value, _ in having}) > 1 or any(edition in lacking for _, edition in having)

    return _with_keys_in_names(namesakes, values, differs)


def _by_ensemble(namesakes: Namesakes) -> Namesakes:
    """Add `_deterministic` to a field that has no member number, if an ensemble has the same name."""
    members = {member for variable in namesakes for member in variable.members or ()}
    if len(members) < 2 or all(variable.members for variable in namesakes):
        return namesakes
    note = (
        "its messages without a member number are not part of the ensemble, and are read as "
        f"'{namesakes[0].name}_deterministic'."
    )
    return [
        replace(variable, notes=(*variable.notes, note))
        if variable.members
        else _with_suffix(variable, "deterministic")
        for variable in namesakes
    ]


def _by_nowcast_lead(namesakes: Namesakes) -> Namesakes:
    """Give a nowcast's images their leads, whether they are in one file or each in its own."""
    stated = [_values(variable, "lead") for variable in namesakes]
    leads = [float(next(iter(own.values()), 0)) for own in stated]
    at_time: dict[tuple[float, Layers | None], float] = {}
    share_a_time = any(
        at_time.setdefault((_times(variable)[0], variable.levels), lead) != lead
        for variable, lead in zip(namesakes, leads, strict=True)
    )
    if not share_a_time and not any("forecast" in own for own in stated):
        return namesakes
    return [
        replace(variable, leads=Layers((lead,), "s")) for variable, lead in zip(namesakes, leads, strict=True)
    ]


def _by_month(namesakes: Namesakes) -> Namesakes:
    """Drop the leads if every message covers the calendar month from its start.

    Otherwise months of 30 and 31 days would become two channels, with leads of 720 and 744 hours.
    """
    if not all("month" in _values(variable, "period") and variable.leads for variable in namesakes):
        return namesakes
    leads = {variable.leads.values for variable in namesakes if variable.leads}
    if len(leads) < 2 or max(map(len, leads)) > 1:
        return namesakes
    return [replace(variable, leads=Layers((0.0,), "s", incidental=True)) for variable in namesakes]


def _by_period(namesakes: Namesakes) -> Namesakes:
    if not _differ_in_one_place(namesakes, "period"):
        return namesakes
    periods = [next(iter(_values(variable, "period").values()), "") for variable in namesakes]
    told = [
        _with_suffix(variable, *filter(None, [period]))
        for variable, period in zip(namesakes, periods, strict=True)
    ]
    # A forecast's first six hours are a total from its start, and also its first total over six hours.
    for variable in (
        variable for variable, period in zip(namesakes, periods, strict=True) if period == "fromstart"
    ):
        forecast_leads = sorted(next(trait.at for trait in variable.traits if trait.kind == "period"))
        for n, lead in enumerate(variable.leads.values if variable.leads else ()):
            length = forecast_leads[0] if len(forecast_leads) == 1 else float(lead)
            if variable.leads and (period := f"over{duration_text(int(length))}") in periods:
                told.append(
                    _with_suffix(
                        replace(variable, leads=replace(variable.leads, values=(lead,), first=n)), period
                    )
                )
    return told


def _by_layer(namesakes: Namesakes) -> Namesakes:
    """Name layers that start at the same level by both of their surfaces, such as 0-10 and 0-40."""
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
    """Tell producers apart if they cover the same times, but not if one takes over from the other."""
    values = [_values(variable, "origin") for variable in namesakes]
    producers: dict[Hashable, Namesakes] = {}
    for own, variable in zip(values, namesakes, strict=True):
        producers.setdefault(tuple(own.items()), []).append(variable)
    if len(producers) > _MOST_PRODUCERS:
        return namesakes
    pairs = itertools.combinations(producers.values(), 2)
    differing: set[str] = set()
    for one, other in (pair for pair in pairs if _side_by_side(*pair)):
        ours, theirs = _values(one[0], "origin"), _values(other[0], "origin")
        differing.add(next(key for key in ours | theirs if ours.get(key) != theirs.get(key)))
    return _with_keys_in_names(namesakes, values, differing.__contains__)


def _side_by_side(one: Namesakes, other: Namesakes) -> bool:
    """Whether two producers give the same field at the same time.

    Producers of one centre must share more than half of their times. For two centres, one time is enough.
    """
    times = [{time for variable in side for time in _times(variable)} for side in (one, other)]
    shared = len(times[0] & times[1])
    centres = {_values(side[0], "origin").get("centre") for side in (one, other)}
    if not shared or (len(centres) == 1 and 2 * shared <= max(map(len, times))):
        return False
    at_time: dict[float, Namesakes] = {}
    for variable in one:
        for time in _times(variable):
            at_time.setdefault(time, []).append(variable)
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
        (
            variable.members,
            variable.levels and variable.levels.values,
            variable.leads and variable.leads.values,
        )
        for variable in (one, other)
    ]
    return all(not ours or not theirs or set(ours) & set(theirs) for ours, theirs in zip(*axes, strict=True))


def _differ_in_one_place(namesakes: Namesakes, kind: str) -> bool:
    seen: dict[float, str] = {}
    traits: set[Trait] = {trait for variable in namesakes for trait in variable.traits if trait.kind == kind}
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
        count = len({tuple(own.get(candidate) for candidate in (*chosen, key)) for own in values})
        if count > fields:
            chosen, fields = [*chosen, key], count
    return [
        _with_suffix(variable, *(f"{key}={own[key]}" for key in chosen if key in own))
        for variable, own in zip(namesakes, values, strict=True)
    ]


def _with_suffix(variable: Variable, *words: str) -> Variable:
    if not words:
        return variable
    suffix = "".join(f"_{word}" for word in words)
    return replace(variable, name=variable.name + suffix, full_name=variable.path + suffix)
