"""Telling apart fields that share a name, such as an ensemble's mean and its spread.

It is decided for a whole source, since one of two such fields may be on Friday's file and the other on
Saturday's. A name changes only if the source holds more than one field under it.
"""

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from gridshard.sources.files.header import Trait, Variable

Namesakes = list[Variable]
_MOST_PRODUCERS = 200  # with more, what differs is a time of writing or the like, and duplicates stay such


def tell_apart(variables: Sequence[Variable], by_origin: bool) -> list[Variable]:
    """Rename variables so that each name is one field. They keep their order.

    With `by_origin`, fields from different producers that would be duplicates are told apart too.
    """
    told = list(variables)
    if not any(each.traits for each in told):
        return told
    for rule in _by_field, _by_ensemble, _by_period, _by_layer, *[_by_origin] * by_origin:
        positions: dict[str, list[int]] = {}
        for n, each in enumerate(told):
            positions.setdefault(each.name, []).append(n)
        for own in positions.values():
            for n, renamed in zip(own, rule([told[n] for n in own]), strict=True):
                told[n] = renamed
    # The shared name stands for all its fields, unless one of them has kept it.
    names = {each.name for each in told}
    return [
        new if old.name in names else replace(new, shared_name=old.name)
        for old, new in zip(variables, told, strict=True)
    ]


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
    if len({member for each in namesakes for member in each.members or ()}) < 2:
        return namesakes
    return [
        _with_suffix(each, "deterministic") if each.traits and not each.members else each
        for each in namesakes
    ]


def _by_period(namesakes: Namesakes) -> Namesakes:
    if not _differ_in_one_place(namesakes, "period"):
        return namesakes
    return [_with_suffix(each, *_values(each, "period").values()) for each in namesakes]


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
    """Whether two producers give the same field: in one file, or else at all the same times."""
    times = [{time for each in side for time in _times(each)} for side in (one, other)]
    if times[0].isdisjoint(times[1]):
        return False
    at_time: dict[float, Namesakes] = {}
    for each in one:
        for time in _times(each):
            at_time.setdefault(time, []).append(each)
    return any(
        (times[0] == times[1] or ours.stored.file == theirs.stored.file) and _overlap(ours, theirs)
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
