"""What an earlier release stored, in today's form. Manifests and preprocessors open through here."""

import copy
from typing import Any


def with_quantities(
    preparation: dict[str, Any], config: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Both as they were stored before channels had quantities: by release 1.1.

    Its models were trained on plain numbers: directions averaged like any other, and poles without an area.
    A preprocessor must go on giving them those.
    """
    preparation, config = copy.deepcopy(preparation), copy.deepcopy(config)
    preparation["took_plain_numbers"] = True
    transforms = (each for source in config["sources"].values() for each in source.get("transforms", ()))
    forcings = {name for each in transforms for name in each.get("forcings") or ()}
    for series in (*preparation["sources"].values(), *preparation["files"].values()):
        for channel in series["channels"]:
            channel["quantity"] = {key: channel.pop(key, "") for key in ("units", "standard_name")}
            if channel["variable"] in forcings:
                channel["varies"] = "never" if channel["variable"].endswith(("_lat", "_lon")) else "with_time"
            # It may be an amount or a running total. Either way, new files must have training's step.
            channel["quantity"]["period"] = series["step"] if channel.pop("accumulated", False) else None
    learned = (each for own in preparation.get("learned", {}).values() for each in own.values())
    for entry in (*preparation["files"].values(), *learned):
        entry["grid"]["cosine_areas"] = True
    for name, series in preparation["files"].items():
        source = config["sources"][name]
        if source.get("array") and series["grid"].get("coordinates") and not series["grid"].get("projection"):
            source.setdefault("periodic", True)  # a bare array of any shape was the globe
    return preparation, config
