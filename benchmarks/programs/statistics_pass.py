"""Measuring the statistics of a source, given as JSON, on one core, with or without the audit."""

import json
import sys
import time
from pathlib import Path

import numpy as np

from gridshard.audit.findings import find_damage
from gridshard.audit.table import TraceTable
from gridshard.config.source import Source
from gridshard.processes import keep_freed_memory
from gridshard.sources.files.merge import merge_headers
from gridshard.sources.files.scan import scan_source
from gridshard.stats.measure import measure
from gridshard.stats.sketch import SketchOptions

source, audits = Source.model_validate_json(sys.argv[1]), sys.argv[2] == "audit"
series = merge_headers(scan_source(source), source)
keep_freed_memory()
start = time.perf_counter()
measured = measure(series, 0, SketchOptions(traces=audits), 1)
if audits:
    (table := TraceTable(series, Path())).add(np.arange(len(series)), measured.traces)
    find_damage(series, table)
print(json.dumps({"seconds": time.perf_counter() - start}))
