"""Look-alikes of NOAA's and ECMWF's public buckets: their paths, packings and indexes, on small grids.

Each writer returns the values that it wrote, by the index's name of the field, its level, start and lead.
"""

import json
import zlib
from pathlib import Path

import numpy as np
from grib_messages import eccodes_values, encode, in_one_message, product, projected, surface

GLOBE = {
    "Nj": 19,
    "Ni": 36,
    "latitudeOfFirstGridPointInDegrees": 90,
    "latitudeOfLastGridPointInDegrees": -90,
    "longitudeOfFirstGridPointInDegrees": 0,
    "longitudeOfLastGridPointInDegrees": 350,
    "iDirectionIncrementInDegrees": 10,
    "jDirectionIncrementInDegrees": 10,
}
CONUS = projected(30, Nj=19, Ni=36, LaDInDegrees=38.5, Latin1InDegrees=38.5, Latin2InDegrees=38.5) | {
    "LoVInDegrees": 262.5,
    "latitudeOfFirstGridPointInDegrees": 21.138,
    "longitudeOfFirstGridPointInDegrees": 237.28,
    "DxInMetres": 150_000,
    "DyInMetres": 150_000,
    "jScansPositively": 1,
    "uvRelativeToGrid": 1,
}
# NOAA's names, with their category and number.
_PARAMETERS = {"TMP": (0, 0), "RH": (1, 1), "APCP": (1, 8), "UGRD": (2, 2), "VGRD": (2, 3), "HGT": (3, 5)}
_PARAMETERS |= {"PRMSL": (3, 1), "GUST": (2, 22), "REFC": (16, 196), "SNOD": (1, 11), "PRES": (3, 0)}
_SURFACES = {"surface": (1, 0), "mean sea level": (101, 0), "entire atmosphere": (10, 0)}
_SURFACES |= {f"{n} m above ground": (103, n) for n in (2, 10)}
_SURFACES |= {f"{n} mb": (100, 100 * n) for n in (250, 500, 850)}


def _values(*label):
    return np.random.default_rng(zlib.crc32(repr(label).encode())).gamma(2, 5, 19 * 36)


def write_noaa(path, grid, start, lead, rows):
    """Each row is a message: a name, a level, and for a total its first hour. `UGRD+VGRD` is two fields."""
    content, lines, written = b"", [], {}
    for number, (names, level, *since) in enumerate(rows, 1):
        steps = f"{since[0]}-{lead} hour acc fcst" if since else f"{lead} hour fcst" if lead else "anl"
        fields = []
        for n, name in enumerate(names.split("+"), 1):
            keys = {"centre": 7, "tablesVersion": 2, "localTablesVersion": 1, "numberOfDataPoints": 19 * 36}
            keys |= grid | {"dataDate": start // 100, "dataTime": start % 100 * 100}
            keys |= product(8 if since else 0, *_PARAMETERS[name]) | surface("First", *_SURFACES[level])
            keys |= {"typeOfStatisticalProcessing": 1} if since else {}
            keys |= {"stepRange": "-".join(map(str, [*since, lead]))}
            values = _values(name, level, start, steps) * (not since or since[0] < lead)
            if name == "SNOD":  # only over land
                keys["bitmapPresent"], values[::3] = 1, 9999
            fields.append(encode(keys, values, packing="grid_complex_spatial_differencing"))
            written[name, level, start, lead, *since] = (
                eccodes_values(fields[-1]).reshape(19, 36).astype("f4")
            )
            position = f"{number}.{n}" if "+" in names else number
            lines.append(f"{position}:{len(content)}:d={start}:{name}:{level}:{steps}:\n")
        content += in_one_message(*fields) if len(fields) > 1 else fields[0]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)
    Path(f"{path}.idx").write_text("".join(lines))
    return written


def write_gfs(root, start, lead):
    """`start` is as 2024010106. Up to 6 hours, rain is there twice: in its bucket, and since the start."""
    rows = [("PRMSL", "mean sea level"), ("GUST", "surface")]
    rows += [(name, f"{n} mb") for n in (250, 500, 850) for name in ("HGT", "TMP", "RH", "UGRD+VGRD")]
    rows += [(name, "surface") for name in ("PRES", "HGT", "TMP", "SNOD")]
    rows += [("TMP", "2 m above ground"), ("UGRD+VGRD", "10 m above ground")]
    rows += [("APCP", "surface", since) for since in ((lead - 1) // 6 * 6, 0) if lead]
    name = f"gfs.{start // 100}/{start % 100:02}/atmos/gfs.t{start % 100:02}z.pgrb2.0p25.f{lead:03}"
    return write_noaa(Path(root, name), GLOBE, start, lead, [*rows, ("REFC", "entire atmosphere")])


def write_hrrr(root, start, lead):
    rows = [("REFC", "entire atmosphere"), ("GUST", "surface"), ("HGT", "500 mb"), ("TMP", "500 mb")]
    rows += [("TMP", "2 m above ground"), ("UGRD", "10 m above ground"), ("VGRD", "10 m above ground")]
    rows += [("APCP", "surface", since) for since in sorted({0, max(lead - 1, 0)})]
    name = f"hrrr.{start // 100}/conus/hrrr.t{start % 100:02}z.wrfsfcf{lead:02}.grib2"
    return write_noaa(Path(root, name), CONUS, start, lead, [*rows, ("SNOD", "surface")])


def write_ecmwf(root, start, lead):
    """Its columns start at the date line, and each file has its fields in another order, as has its index."""
    rows = [(name, None) for name in ("2t", "10u", "10v", "msl", "tp", "tcwv")]
    rows += [(name, level) for name in ("gh", "t", "q") for level in (500, 850)]
    content, lines, written = b"", [], {}
    day, clock = start // 100, start % 100 * 100
    for name, level in (rows[n] for n in np.random.default_rng(start + lead).permutation(len(rows))):
        keys = GLOBE | {"longitudeOfFirstGridPointInDegrees": 180, "longitudeOfLastGridPointInDegrees": 170}
        keys |= {"setLocalDefinition": 1, "localDefinitionNumber": 1, "marsClass": "od", "marsType": "fc"}
        keys |= {"marsStream": "oper", "dataDate": day, "dataTime": clock}
        keys |= (
            {"productDefinitionTemplateNumber": 8, "paramId": 228} if name == "tp" else {"shortName": name}
        )
        keys |= surface("First", 100, 100 * level) if level else {}
        keys |= {"stepRange": f"0-{lead}" if name == "tp" else str(lead), "bitsPerValue": 12}
        values = _values(name, level, start) * (lead if name == "tp" else 1 + lead)
        message = encode(keys, values, packing="grid_ccsds")
        written[name, level, start, lead] = eccodes_values(message).reshape(19, 36).astype("f4")
        line = {"domain": "g", "date": str(day), "time": f"{clock:04}", "expver": "0001", "class": "od"}
        line |= {"type": "fc", "stream": "oper", "step": str(lead), "levtype": "pl" if level else "sfc"}
        line |= ({"levelist": str(level)} if level else {}) | {"param": name}
        lines.append(json.dumps(line | {"_offset": len(content), "_length": len(message)}) + "\n")
        content += message
    path = Path(root, f"{day}/{start % 100:02}z/ifs/0p25/oper/{start}0000-{lead}h-oper-fc.grib2")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.with_suffix(".index").write_text("".join(reversed(lines)))
    return written
