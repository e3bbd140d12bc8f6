"""Brings a manifest or a preprocessor of an earlier release into today's form, as it is opened.

No other module knows how those differed. Nothing is written back.
"""

import copy
from typing import Any

Json = dict[str, Any]
_SHORTEST_MONTH = 28 * 86400


def migrated_manifest(stored: Json) -> Json:
    """Release 1.0 wrote format 1 without a `preparation`. Release 1.1 wrote format 1 or 2, with one."""
    if stored["format_version"] > 2:
        return stored
    manifest = copy.deepcopy(stored)
    for source in manifest["sources"].values():
        source.setdefault("transforms", [])
    for store in manifest.get("stores", {}).values():
        store.setdefault("precision", 32)
    _update_recipe(manifest["recipe"], manifest["features"])
    if manifest.get("preparation"):
        _add_quantities(manifest["preparation"], manifest["provenance"]["config"])
    else:
        manifest["preparation"] = _preparation_from(manifest["sources"])
    return manifest


def migrated_preprocessor(stored: Json) -> Json:
    """Release 1.1 wrote format 1. Release 1.0 had no preprocessors."""
    if stored["format_version"] > 1:
        return stored
    preprocessor = copy.deepcopy(stored)
    _update_recipe(preprocessor["recipe"], preprocessor["features"])
    _add_quantities(preprocessor["preparation"], preprocessor["config"])
    return preprocessor


def _update_recipe(recipe: Json, features: Json) -> None:
    """Update an old recipe. Its `keep` was one condition or null, with any others in `more_keep`.

    Old features also lack `pooled`.
    """
    recipe["keep"] = [rule for rule in (recipe.get("keep"), *recipe.pop("more_keep", ())) if rule]
    if recipe["kind"] == "superres":
        for name in features.keys() & {"data_LR", "data_LR_mask"}:
            features[name]["pooled"] = recipe["settings"]["factor"]


def _preparation_from(sources: Json) -> Json:
    """Release 1.0 kept no variables or levels, so each of its channels counts as a variable."""
    described = {}
    for name, source in sources.items():
        degrees = {key: source[key] for key in ("latitude", "longitude") if source.get(key)}
        described[name] = {
            "channels": [
                {"name": channel, "variable": channel, "quantity": {"units": units}}
                for channel, units in source["channels"].items()
            ],
            "grid": {"shape": source["grid"], "periodic": source["periodic"], "array_files": degrees},
            "calendar": source["calendar"],
            "step": source["step_seconds"],
            "even": (source["step_seconds"] or 0) < _SHORTEST_MONTH,
        }
    why_incomplete = "was built by release 1.0, which did not keep what this needs"
    return {
        "sources": described,
        "files": {},
        "statistics": None,
        "fitted_on": {},
        "why_incomplete": why_incomplete,
    }


def _add_quantities(preparation: Json, config: Json) -> None:
    """Add quantities to a preparation from release 1.1, which had none.

    Release 1.1 averaged directions like any number, and gave the poles no area. Models were trained on those
    numbers, so a preprocessor must go on giving the same ones.
    """
    preparation["took_plain_numbers"] = True
    forcings = {
        name
        for source in config["sources"].values()
        for transform in source.get("transforms", ())
        for name in transform.get("forcings") or ()
    }
    for series in (*preparation["sources"].values(), *preparation["files"].values()):
        for channel in series["channels"]:
            channel["quantity"] = {key: channel.pop(key, "") for key in ("units", "standard_name")}
            if channel["variable"] in forcings:
                channel["varies"] = "never" if channel["variable"].endswith(("_lat", "_lon")) else "with_time"
            # It may be an amount or a running total. Either way, new files must have training's step.
            channel["quantity"]["period"] = series["step"] if channel.pop("accumulated", False) else None
    learned = (entry for by_place in preparation.get("learned", {}).values() for entry in by_place.values())
    for entry in (*preparation["files"].values(), *learned):
        entry["grid"]["cosine_areas"] = True
    for name, series in preparation["files"].items():
        source = config["sources"][name]
        if source.get("array") and series["grid"].get("coordinates") and not series["grid"].get("projection"):
            source.setdefault("periodic", True)  # a bare array of any shape was the globe
