"""The audit of a source: audit.json for people and programs, and overview.json for the report."""

import itertools
import json
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gridshard.audit.findings import MOST_FINDINGS, as_findings, find_damage, summary_lines
from gridshard.audit.overview import Overview, make_overview
from gridshard.audit.table import TraceTable
from gridshard.sampling.splits import SplitSource


@dataclass(frozen=True)
class Audit:
    findings: list[dict[str, Any]]
    summary: list[str]  # a line for each stretch of steps
    unlisted: int  # findings beyond the most that are listed
    overviews: list[Overview]  # one for each source that was looked at

    def to_json(self) -> dict[str, Any]:
        return {"findings": self.findings, "unlisted": self.unlisted, "summary": self.summary}

    def overview_bytes(self) -> bytes:
        return json.dumps([overview.model_dump(mode="json") for overview in self.overviews]).encode()


def audit_source(
    source: SplitSource, traced: Iterable[tuple[np.ndarray, np.ndarray]], scratch: Path
) -> Audit:
    """`traced` yields steps with their traces. Where a step comes twice, the later counts."""
    series = source.series
    with closing(TraceTable(series, scratch)) as table:
        for steps, traces in traced:
            table.add(steps, traces)
        damage = find_damage(series, table)
        overview = make_overview(source, table, damage)
    findings = list(itertools.islice(as_findings(series, damage), MOST_FINDINGS))
    findings.sort(key=lambda finding: (len(finding["time"]), finding["time"]))
    unlisted = max(0, sum(len(found.steps) for found in damage) - MOST_FINDINGS) * (
        len(findings) == MOST_FINDINGS
    )
    return Audit(findings, summary_lines(series, damage), unlisted, [overview])


def joined(audits: Sequence[Audit]) -> Audit:
    return Audit(
        [finding for audit in audits for finding in audit.findings],
        [line for audit in audits for line in audit.summary],
        sum(audit.unlisted for audit in audits),
        [overview for audit in audits for overview in audit.overviews],
    )
