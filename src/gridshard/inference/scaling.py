"""Whether training's `scale` and `offset` apply to a channel of new files."""

import numpy as np

from gridshard.config.source import Source
from gridshard.errors import GridshardError
from gridshard.quantities.conversion import conversion
from gridshard.quantities.units import parsed, same_units
from gridshard.sources.series import Channel


def scaling_of(channel: Channel, source: Source) -> tuple[float, float]:
    return channel.setting(source.scale, 1.0), channel.setting(source.offset, 0.0)


def is_unscaled(new: Channel, old: Channel, settings: Source, trained: Source) -> bool:
    """Whether training's `scale` and `offset` are still to be applied to a new channel.

    If training turned K into degC with `offset: -273.15`, that is so for new files in K, and not in degC.
    """
    has_final_units = same_units(new.units, old.units) and not same_units(old.units, old.file_units)
    if parsed(old.units) is None:
        return not has_final_units
    if _only_converts(old, scaling_of(old, trained)):
        # Training may have corrected its files' units. Files with the same are taken to have that fault.
        is_stated = bool(new.setting(settings.units, "")) or new.units != new.file_units
        return not is_stated and same_units(new.units, old.file_units)
    if has_final_units:
        name, (scale, offset) = new.variable, scaling_of(old, trained)
        raise GridshardError(
            f"training's '{name}' was in '{old.file_units}', and became '{old.units}' by a `scale` of "
            f"{scale:g} and an `offset` of {offset:g}, which is more than a change of units. The new files "
            f"are in '{new.units}' already. If they still need that correction, add the transform "
            f"`convert: {{{name}: {old.file_units}}}`. If it has been applied to them, undo it with `scale`, "
            "`offset` and `units`."
        )
    return True


def _only_converts(old: Channel, scaling: tuple[float, float]) -> bool:
    if scaling == (1, 0) or parsed(old.file_units) is None:
        return True  # the units that training stated are all that is known
    try:
        found = conversion(old.having(units=old.file_units).quantity, old.units, old.variable, None)
    except GridshardError:
        return False
    return not found.period_power and np.allclose((found.scale, found.offset), scaling, rtol=1e-3, atol=0)
