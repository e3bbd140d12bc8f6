"""What a dry run says: which jobs are due, why, and about how much they will move."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gridshard.errors import listing
from gridshard.files import read_json
from gridshard.pipeline.pickles import load
from gridshard.pipeline.resources import megabytes
from gridshard.pipeline.specs import VERSIONS
from gridshard.pipeline.state import State
from gridshard.pipeline.work import Work
from gridshard.records.manifest import MANIFEST, SET_ASIDE_MANIFEST, unsound_files
from gridshard.units import size_text

_MOST_REASONS = 6


def outlook(work: Work, due: Sequence[str]) -> str:
    state = State(work)
    lines = []
    for name, planned in state.catalog["datasets"].items():
        reasons = _reasons(work, name, planned["job"]) if planned["job"] in due else ["up to date"]
        lines.append(
            f"{name}: {'; '.join(reasons[:_MOST_REASONS])}{'; and more' * (len(reasons) > _MOST_REASONS)}."
        )
    if not due:
        return "\n".join([*lines, "Nothing to do."])
    table = [["stage", "jobs", "reads", "writes", "memory a job"]]
    for stage in [*VERSIONS, "total"]:
        if own := [job for job in due if stage in (job.partition("/")[0], "total")]:
            sizes = [sum(state.jobs[job][key] for job in own) for key in ("reads", "writes")]
            memory = max(megabytes(state.jobs[job], state.threads(job, None)) for job in own) * 1e6
            heavy = any(state.jobs[job]["memory"] for job in own)
            table.append(
                [stage, f"{len(own):,}", *(size_text(each) if heavy else "-" for each in [*sizes, memory])]
            )
    lines += ["", *(f"{row[0]:<10}{row[1]:>7}{row[2]:>10}{row[3]:>10}{row[4]:>14}" for row in table)]
    return "\n".join([*lines, "", "Sizes are estimates, before compression. Nothing was built."])


def _reasons(work: Work, name: str, job: str) -> list[str]:
    """From the provenance of the dataset that is there."""
    folder = work.dataset(name)
    paths = [path for path in (folder / MANIFEST, folder / SET_ASIDE_MANIFEST) if path.exists()]
    if not paths:
        return ["not built yet"]
    wanted = load(work, work.spec(job)).described["provenance"]
    try:
        manifest = read_json(paths[0])
        found = manifest["provenance"]
        reasons = list(_changed_keys(found["config"], wanted["config"], ()))
        for source, files in wanted["inputs"].items():
            reasons += _changed_files(found["inputs"].get(source, []), files)
        stages = (stage for stage, number in found["stages"].items() if VERSIONS.get(stage) != number)
        reasons += [f"gridshard's `{stage}` has changed" for stage in stages]
        if lost := unsound_files(folder, manifest):
            reasons.append(f"missing or damaged: {listing(lost, 3)}")
        same = manifest["build"] == job.partition("/")[2]
    except (ValueError, LookupError, TypeError, AttributeError):
        return ["its manifest is damaged"]
    other = "`block_size`, a file of given constants, or what else is measured of its source has changed"
    return reasons or [
        other if not same else "asked for" if paths[0].name == MANIFEST else "its manifest was set aside"
    ]


def _changed_keys(before: Any, after: Any, path: tuple[str, ...]) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            yield from _changed_keys(before.get(key), after.get(key), (*path, key))
        if before == after and list(before) != list(after):
            yield f"the order of `{'.'.join(path)}` has changed"
    elif before != after:
        old, new = ("unset" if each is None else str(each)[:60] for each in (before, after))
        yield f"`{'.'.join(path[2:] if path[0] == 'datasets' else path)}` was {old} and is {new}"


def _changed_files(before: Sequence[Mapping[str, Any]], after: Sequence[Mapping[str, Any]]) -> list[str]:
    old, new = ({each["path"]: each for each in files} for files in (before, after))
    changes = {
        "new input": [path for path in new if path not in old],
        "changed input": [path for path in new if path in old and old[path] != new[path]],
        "input gone": [path for path in old if path not in new],
    }
    return [f"{how}: {listing(paths, 3)}" for how, paths in changes.items() if paths]
