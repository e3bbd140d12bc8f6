"""Resolving the config's normalization keys into given constants, or a request for a fit, per channel."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridshard.config.normalize import Given, Normalize, Rule
from gridshard.errors import GridshardError, listing
from gridshard.quantities.units import same_units
from gridshard.sources.series import Channel
from gridshard.stats.fit import FitRequest
from gridshard.stats.given import GivenFiles
from gridshard.stats.normalization import CONSTANTS, Scaling

_POSITIVE = ("std", "std_log1p", "epsilon", "alpha")


@dataclass(frozen=True)
class FieldChannels:
    """A field to be normalized."""

    feature: str
    source: str
    channels: Sequence[Channel]
    source_channels: Sequence[Channel]
    differences: Mapping[str, str]  # by channel: the time over which its change is taken, if one is

    def difference_of(self, channel: str) -> str:
        return self.differences.get(channel, "")


class ScalingResolver:
    """Applies the rules to each channel of a field. It reads each file of given constants once."""

    def __init__(self, given: GivenFiles) -> None:
        self._given = given
        self._files: dict[str, Any] = {}
        self._orders: dict[tuple[int, str], list[str]] = {}  # per given list: the channels that it stands for

    def resolve(
        self, subject: FieldChannels, default: str, dataset: Normalize, own: Normalize | None
    ) -> dict[str, Scaling | FitRequest]:
        result: dict[str, Scaling | FitRequest] = {}
        for channel in subject.channels:
            keys: dict[str, Any] = {}
            orders = [subject.channels]
            for rule, scopes in _applicable_rules(subject, channel, dataset, own):
                if (
                    subject.difference_of(channel.name)
                    and any(rule is dataset_rule for dataset_rule in dataset.rules())
                    and isinstance(rule.given, Given)
                ):
                    rule = _without_given(rule)  # the dataset's constants are of values, and not of changes
                keys |= {key: getattr(rule, key) for key in rule.model_fields_set - {"variables"}}
                orders = orders if rule.given is None else scopes
            result[channel.name] = self._channel(subject, channel, default, keys, orders)
        return result

    def _channel(
        self,
        subject: FieldChannels,
        channel: Channel,
        default: str,
        keys: dict[str, Any],
        scopes: list[Sequence[Channel]],
    ) -> Scaling | FitRequest:
        rule = Rule.model_construct(**keys)
        if isinstance(rule.given, str) and rule.method != "none":
            return self._from_file(rule.given, subject, channel, keys)
        method = rule.method or default
        if method == "none":
            if rule.given is not None and rule.method is None:
                raise GridshardError(
                    "`given` needs a `method`, since this kind of dataset is not normalized by default. Add "
                    "one, as in `method: zscore`."
                )
            return Scaling(method, channel.units)
        if subject.difference_of(channel.name):
            return self._of_difference(subject, channel, rule, scopes)
        if method == "log_positive" and rule.epsilon is not None:
            return Scaling(method, channel.units, {"epsilon": rule.epsilon})
        if isinstance(rule.given, Given):
            return self._from_constants(rule.given, method, rule, channel, scopes)
        alpha = rule.alpha if method == "log1p" else 0.0
        return FitRequest(
            subject.source,
            channel.name,
            channel.units,
            method,
            alpha,
            rule.weights == "area",
            unchecked=channel.unchecked,
        )

    def _of_difference(
        self, subject: FieldChannels, channel: Channel, rule: Rule, scopes: list[Sequence[Channel]]
    ) -> Scaling | FitRequest:
        """Whatever the method, a difference is only divided by its standard deviation."""
        if not isinstance(rule.given, Given):
            by_area = rule.weights == "area"
            return FitRequest(
                subject.source,
                channel.name,
                channel.units,
                "zscore",
                0,
                by_area,
                subject.difference_of(channel.name),
                channel.unchecked,
            )
        if rule.given.std is None:
            raise GridshardError(f"'{subject.feature}' is a difference, so its `given` needs `std`. Add it.")
        std = self._given_number(rule.given, "std", rule.given.std, channel, scopes)
        scaling = Scaling(
            "zscore", channel.units, {"mean": 0.0, "std": std}, subject.difference_of(channel.name)
        )
        return _checked(scaling, channel.name, "`given`")

    def _from_constants(
        self, given: Given, method: str, rule: Rule, channel: Channel, scopes: list[Sequence[Channel]]
    ) -> Scaling:
        constants = {}
        for key in CONSTANTS[method]:
            if key == "alpha":
                constants[key] = rule.alpha
                continue
            values = given.std if key == "epsilon" and given.epsilon is None else getattr(given, key)
            if values is None:
                needed = listing(key for key in CONSTANTS[method] if key != "alpha")
                raise GridshardError(
                    f"`given` lacks `{key}`: the method {method} needs {needed}. Add it, or set `method`."
                )
            constants[key] = self._given_number(given, key, values, channel, scopes)
        if rule.method is None and (unused := given.model_fields_set - set(CONSTANTS[method])):
            raise GridshardError(
                f"`given` has {listing(sorted(unused))}, which the default method, {method}, does not use. "
                "Set the `method` that the constants are for."
            )
        return _checked(Scaling(method, channel.units, constants), channel.name, "`given`")

    def _given_number(
        self,
        given: Given,
        key: str,
        values: list[float] | str,
        channel: Channel,
        scopes: list[Sequence[Channel]],
    ) -> float:
        numbers = self._numbers(values) if isinstance(values, str) else values
        scope = next((scope for scope in scopes if len(scope) == len(numbers) and channel in scope), None)
        if scope is None:
            raise GridshardError(
                f"`given` has {len(numbers)} values of `{key}`, but there are {len(scopes[-1])} channels "
                f"({listing(other.name for other in scopes[-1])}). Give one for each, in that order."
            )
        names = [other.name for other in scope]
        if self._orders.setdefault((id(given), key), names) != names:
            raise GridshardError(
                f"the given `{key}` is one list, but would be used for two sets of channels: "
                f"{listing(self._orders[id(given), key])} and {listing(names)}. Give constants for each "
                "field, or under `variables`."
            )
        return numbers[scope.index(channel)]

    def _numbers(self, path: str) -> list[float]:
        if path not in self._files:
            try:
                array = np.load(path, mmap_mode="r", allow_pickle=False)
                if array.size != max(array.shape, default=1) or array.dtype.kind not in "iuf":
                    raise ValueError(f"it has the shape {array.shape}, not one number per channel")
                self._files[path] = array.astype(np.float64).ravel().tolist()
            except (OSError, ValueError, EOFError, AttributeError) as error:
                raise GridshardError(f"cannot read the given {path}: {error}. Check the file.") from None
        return self._files[path]

    def _from_file(
        self, path: str, subject: FieldChannels, channel: Channel, keys: dict[str, Any]
    ) -> Scaling:
        scaling = self._scalings_in_file(path, subject)[channel.name]
        if not same_units(scaling.units, channel.units):
            raise GridshardError(
                f"{path} has '{channel.name}' in '{scaling.units}', "
                f"but the source has it in '{channel.units}'. "
                "Give the source the transform `convert`, or remove `given` to fit anew."
            )
        brought = {"method": scaling.method, **scaling.constants}
        for key in (
            ("method", "alpha", "epsilon") if scaling.method != "constant" and not scaling.difference else ()
        ):
            if key in keys and brought.get(key, keys[key]) != keys[key]:
                raise GridshardError(
                    f"{path} has {key} {brought[key]} for '{channel.name}', but the config has {keys[key]}. "
                    f"The file's value must be used, so remove `{key}` from the config."
                )
        return _checked(scaling, channel.name, path)

    def _scalings_in_file(self, path: str, subject: FieldChannels) -> dict[str, Scaling]:
        """Return the scalings that a normalization.json has for the feature of the same name.

        If it has no such feature, as when it is from another kind of dataset, take one with the same
        channels, in any order.
        """
        given = {feature.name: feature.scalings for feature in self._given.features(path, subject.feature)}
        names, candidates = [channel.name for channel in subject.channels], list(given)
        fitting = [candidate for candidate in candidates if given[candidate].keys() == set(names)]
        if fitting and not (
            fitting := [candidate for candidate in fitting if _are_of(subject, given[candidate])]
        ):
            changes = set(subject.differences.values())
            what = f"the change over {changes.pop()}" if changes else "the values themselves"
            raise GridshardError(
                f"'{subject.feature}' holds {what}, and {path} has no normalization constants for that. Give "
                "both the same `difference`, or remove `given` to fit anew."
            )
        # Features that have the channels in this very order come before the others.
        fitting = [candidate for candidate in fitting if list(given[candidate]) == names] or fitting
        if not fitting:
            raise GridshardError(
                f"{path} has the channels {listing(given[candidates[0]] if candidates else ())}, "
                f"but '{subject.feature}' has "
                f"{listing(names)}. Make them the same, or remove `given` to fit anew."
            )
        if any(given[candidate] != given[fitting[0]] for candidate in fitting):
            raise GridshardError(
                f"{path} has no feature '{subject.feature}', and its features ({listing(given)}) have "
                "different constants, so it is not clear which to use. Give the field one of those names."
            )
        if list(given[fitting[0]]) != names:
            raise GridshardError(
                f"{path} has the channels in the order {listing(given[fitting[0]])}, which the model "
                f"expects, but '{subject.feature}' has {listing(names)}. List them in that order."
            )
        return given[fitting[0]]


def _are_of(subject: FieldChannels, scalings: dict[str, Scaling]) -> bool:
    return all(
        scaling.difference == subject.difference_of(name)
        for name, scaling in scalings.items()
        if scaling.method != "none"
    )


def _without_given(rule: Rule) -> Rule:
    return Rule.model_construct(
        **{key: getattr(rule, key) for key in rule.model_fields_set - {"given", "variables"}}
    )


def _applicable_rules(
    subject: FieldChannels, channel: Channel, dataset: Normalize, own: Normalize | None
) -> list[tuple[Rule, list[Sequence[Channel]]]]:
    """Return the rules for a channel, weakest first, each with the channel orders that its lists may have."""
    rules: list[tuple[Rule, list[Sequence[Channel]]]] = []
    for normalize, scopes in (
        (dataset, [subject.source_channels, subject.channels]),
        (own, [subject.channels]),
    ):
        if normalize is None:
            continue
        rules.append((normalize, scopes))
        for name in dict.fromkeys([channel.variable, channel.name]):
            if name in normalize.variables:
                named = [
                    [other for other in scope if name in (other.variable, other.name)] for scope in scopes
                ]
                rules.append((normalize.variables[name], list(named)))
    return rules


def _checked(scaling: Scaling, channel: str, origin: str) -> Scaling:
    constants = scaling.constants
    for key, value in constants.items():
        least = constants["min"] if key == "max" else 0 if key in _POSITIVE else -math.inf
        if not least < value < math.inf:
            raise GridshardError(
                f"{origin} has {key} {value:g} for '{channel}'. It must be finite, and above {least:g}."
            )
    return scaling
