"""Finding the points of meshes and stations in a listing: by CF, by UGRID, and by each model's own names."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from gridshard.errors import GridshardError
from gridshard.grids.areas import lie_around_centres, packed_corners
from gridshard.grids.grid import Grid, Place, check_frame, degrees_of, unit_vectors
from gridshard.grids.points import point_grid, polygon_areas, shared_among_corners
from gridshard.grids.rings import with_rings
from gridshard.sources.conventions.coordinates import Coordinates, shared_by_files
from gridshard.sources.conventions.roles import geographic, is_mesh_dimension, role_of
from gridshard.sources.conventions.times import counts_from_a_date
from gridshard.sources.conventions.values import values_of
from gridshard.sources.files.header import Array, Listing, attribute_text

MESH_ID = "uuidOfHGrid"  # by which ICON's values name their mesh
# MPAS's and ICON's names. Their values are radians, whether or not the file says so.
_IN_RADIANS = re.compile(r"(lat|lon)(?:Cell|Vertex|Edge)|[cve](lat|lon)")
_OTHER_NAMES = re.compile(r"(?:grid_center_|station_)?(lat|lon)(?:g?itudes?|c|_d)?", re.IGNORECASE)
_AREAS = re.compile(r"(cell_|grid_|dual_|nod_|elem_|face_)?area(cell[ao]?|triangle|_d)?|art1", re.IGNORECASE)
# More points than this are taken for a mesh. They keep their order, so they need no names.
_MOST_LABELS = 200_000
_TABLES = ("coordinates", "connectivity")  # the endings of a topology's attributes that name arrays
# MPAS, by the latitudes of some points: the table of their corners, and the latitudes and longitudes in it.
_MPAS_CORNERS = {
    "latCell": ("verticesOnCell", "latVertex", "lonVertex", "nEdgesOnCell"),
    "latVertex": ("cellsOnVertex", "latCell", "lonCell"),
}
# The latitudes and longitudes of some nodes, and (cell, corner) positions among them, padded with -1.
_Polygons = tuple[np.ndarray, np.ndarray, np.ndarray]


class Meshes:
    """The sets of points in one file, each known by its dimension."""

    def __init__(self, contents: Listing, coordinates: Coordinates) -> None:
        self._contents, self._coordinates = contents, coordinates
        self._topologies = [array for array in contents.arrays if array.text("cf_role") == "mesh_topology"]
        self._degrees = [array for array in contents.arrays if _degree_name(array)]
        self._grids: dict[tuple[str, ...], Grid] = {}

    def dim_of(self, array: Array, configured: Collection[str]) -> str | None:
        """The dimension along which an array's points lie, or None. `configured` have other roles."""
        roles = {dim: role_of(dim, self._coordinates.named(dim, array)) for dim in array.dims}
        roles |= {dim: "configured" for dim in roles if dim in configured and roles[dim] != "time"}
        free = [dim for dim, role in roles.items() if role in (None, "x")]
        placed = [dim for dim in free if self._places(dim, array) or self._faces_along(dim)]
        found = placed or [dim for dim in free if is_mesh_dimension(dim)]
        if not found and array.text("mesh") and array.text("location"):
            found = free[-1:]
        if not found or (not placed and "y" in roles.values()):
            return None
        if "time" not in roles.values() and self._is_dated(found[0], array):
            raise GridshardError(
                f"each of its values along '{found[0]}' has a time of its own, as on a track. "
                "Arrange it by time and station first."
            )
        return found[0]

    def describes_the_mesh(self, array: Array) -> bool:
        tables = (
            name
            for topology in self._topologies
            for key in topology.attrs
            if key.endswith(_TABLES)
            for name in topology.text(key).split()
        )
        is_named_so = _degree_name(array) or _AREAS.fullmatch(array.name) or array.dims == (array.name,)
        return bool(is_named_so or array.text("cf_role") or array.name in tables)

    def grid(self, dim: str, array: Array) -> Grid:
        places = self._places(dim, array)
        key = dim, *(place.path for place in places or ())
        if key not in self._grids:
            self._grids[key] = self._grid(dim, array, places)
        return self._grids[key]

    def of_size(self, count: int) -> Iterator[Grid]:
        """Each set of so many points that the file places."""
        for dim, array in self._sized().get(count, {}).items():
            if (grid := self.grid(dim, array)).latitude is not None:
                yield grid

    def sizes(self) -> list[int]:
        return sorted(self._sized())

    def _sized(self) -> dict[int, dict[str, Array]]:
        found: dict[int, dict[str, Array]] = {}
        for array in self._contents.arrays:
            for dim, size in zip(array.dims, array.shape, strict=True):
                if dim not in found.get(size, ()) and (self._places(dim, array) or self._faces_along(dim)):
                    found.setdefault(size, {})[dim] = array
        return found

    def _grid(self, dim: str, array: Array, places: tuple[Array, Array] | None) -> Grid:
        count = array.shape[array.dims.index(dim)]
        check_frame((1, count))
        degrees = _checked_degrees(*places) if places else None
        if degrees is None and (faces := self._faces_along(dim)) and (mesh := self._polygons(faces)):
            degrees = _centres(*mesh)
        latitude, longitude = degrees or (None, None)
        grid = point_grid(count, latitude, longitude, self._stated_areas(dim, array), self._identity())
        if degrees and (found := self._corner_tables(dim, places)):
            grid = shared_by_files(grid, found[0], partial(_with_corners, grid, found[1]))
        if grid.areas is None:
            grid = replace(grid, areas=self._areas_of_nodes(dim, count))
        grid = with_rings(grid) if grid.corners is None else grid
        labels = self._labels(dim, array, count)
        return grid if labels is None else replace(grid, labels=labels)

    def _labels(self, dim: str, array: Array, count: int) -> np.ndarray | None:
        """Return the stations' names or ids, or None.

        Numbers that only count them, such as 1, 2, 3, are no ids.
        """
        named = [
            candidate for candidate in self._contents.arrays if candidate.text("cf_role") == "timeseries_id"
        ]
        for candidate in filter(None, [*named, self._coordinates.named(dim, array)]):
            if (
                candidate.dims[:1] == (dim,)
                and count <= _MOST_LABELS
                and (values := values_of(candidate)).shape == (count,)
            ):
                is_number = values.dtype.kind in "iuf"
                counts = is_number and values[0] in (0, 1) and (np.diff(values) == 1).all()
                if not counts and len(np.unique(values)) == count:
                    return np.array([[f"{number:.15g}" for number in values]] if is_number else [values])
        return None

    def _identity(self) -> Place:
        stated = attribute_text(self._contents.attrs.get(MESH_ID, "")).replace("-", "").lower()
        return ((MESH_ID, stated),) if stated.strip("0") else ()

    def _is_dated(self, dim: str, array: Array) -> bool:
        return len(array.dims) == 1 and any(
            other.dims == (dim,) and counts_from_a_date(other.text("units"))
            for other in self._contents.arrays
        )

    def _places(self, dim: str, array: Array) -> tuple[Array, Array] | None:
        """The latitudes and longitudes along a dimension. Those that the array names come first."""
        listed = array.text("coordinates").split()
        along = [candidate for candidate in self._degrees if _axes_beside_time(candidate) == [dim]]

        def rank(candidate: Array) -> tuple[bool, ...]:
            customary = _IN_RADIANS.fullmatch(candidate.name) or _OTHER_NAMES.fullmatch(candidate.name)
            return (
                candidate.name in listed,
                bool(candidate.text("bounds")),
                bool(customary),
                bool(geographic(candidate)),
            )

        latitude, longitude = (
            max((candidate for candidate in along if _degree_name(candidate) == name), key=rank, default=None)
            for name in ("latitude", "longitude")
        )
        return (latitude, longitude) if latitude and longitude else None

    def _stated_areas(self, dim: str, array: Array) -> np.ndarray | None:
        measure = re.search(r"area:\s*(\S+)", array.text("cell_measures"))
        along = [candidate for candidate in self._contents.arrays if dim in candidate.dims]
        candidates = [candidate for candidate in along if measure and candidate.name == measure[1]]
        candidates += [candidate for candidate in along if candidate.text("standard_name") == "cell_area"]
        for candidate in candidates + [candidate for candidate in along if _AREAS.fullmatch(candidate.name)]:
            if candidate.dtype.kind in "iuf":
                areas = np.nan_to_num(_first_row(candidate, dim))  # FESOM has them at every level
                if areas.any() and areas.min() >= 0:
                    return areas
        return None

    def _corner_tables(
        self, dim: str, places: tuple[Array, Array] | None
    ) -> tuple[list[Array], Callable[[], _Polygons | None]] | None:
        """The arrays that hold the corners of these points' cells, and a function that reads them."""
        if (faces := self._faces_along(dim)) and len(self._nodes(faces)) == 2:
            tables = [*self._listed(faces, "face_node_connectivity"), *self._nodes(faces)]
            return tables, partial(self._polygons, faces)
        if places is None:
            return None
        bounds = list(filter(None, map(self._bounds, places)))
        if (
            len(bounds) == 2
            and bounds[0].shape == bounds[1].shape
            and bounds[0].shape[:-1] == places[0].shape[-1:]
        ):
            return (bounds, partial(_bounded, places, bounds)) if bounds[0].shape[1] > 2 else None
        names = _MPAS_CORNERS.get(places[0].name, ())
        tables = list(filter(None, (self._coordinates.named(name, places[0]) for name in names)))
        if names and len(tables) == len(names) and tables[0].dims[:-1] == (dim,):
            return tables, partial(_of_mpas, *tables)
        return None

    def _areas_of_nodes(self, dim: str, count: int) -> np.ndarray | None:
        for topology in self._topologies:
            nodes = self._listed(topology, "node_coordinates")
            if nodes and nodes[0].dims == (dim,) and (mesh := self._polygons(topology)):
                areas = polygon_areas(unit_vectors(*mesh[:2]), mesh[2])
                return shared_among_corners(areas, mesh[2], count)[None]
        return None

    def _bounds(self, degrees: Array) -> Array | None:
        """Find the array of cell corners, by CF's `bounds` attribute or else by SCRIP's and ICON's names."""
        scrip = degrees.name.replace("center", "corner") if "center" in degrees.name else ""
        name = degrees.text("bounds") or scrip or f"{degrees.name}_vertices"
        return self._coordinates.named(name, degrees)

    def _nodes(self, topology: Array) -> list[Array]:
        nodes = {_degree_name(array): array for array in self._listed(topology, "node_coordinates")}
        return [nodes[name] for name in ("latitude", "longitude") if name in nodes]

    def _listed(self, topology: Array, key: str) -> list[Array]:
        return list(filter(None, (self._coordinates.named(n, topology) for n in topology.text(key).split())))

    def _faces_along(self, dim: str) -> Array | None:
        """The UGRID topology whose faces lie along a dimension."""
        for topology in self._topologies:
            for table in self._listed(topology, "face_node_connectivity"):
                if (topology.text("face_dimension") or table.dims[0]) == dim:
                    return topology
        return None

    def _polygons(self, topology: Array) -> _Polygons | None:
        nodes, tables = self._nodes(topology), self._listed(topology, "face_node_connectivity")
        if not tables or len(nodes) < 2 or (degrees := _checked_degrees(*nodes)) is None:
            return None
        stored = np.asarray(tables[0].load(...), np.float64)
        stored[stored == np.ravel(tables[0].attrs.get("_FillValue", -1))[0]] = np.nan
        stored = stored.T if tables[0].dims[1] == topology.text("face_dimension") else stored
        cells = stored - int(np.ravel(tables[0].attrs.get("start_index", 0))[0])
        if np.count_nonzero(cells == len(degrees[0])):
            raise GridshardError(
                f"'{tables[0].name}' refers to a node beyond the mesh's last. If it counts nodes from 1, set "
                "its attribute start_index to 1."
            )
        cells = np.where((cells >= 0) & (cells < len(degrees[0])), cells, -1)
        return *degrees, cells.astype(np.intp)


def _bounded(places: tuple[Array, Array], bounds: list[Array]) -> _Polygons:
    latitude, longitude = (
        _in_degrees(table if table.text("units") else centres, values_of(table)).ravel()
        for centres, table in zip(places, bounds, strict=True)
    )
    corners = np.where(np.isfinite(latitude + longitude), np.arange(len(latitude)), -1)
    return latitude, longitude, corners.reshape(bounds[0].shape)


def _of_mpas(
    table: Array, latitude: Array, longitude: Array, counts: Array | None = None
) -> _Polygons | None:
    """Read MPAS's cell corners. Its tables count from 1, and may hold anything past a cell's last corner."""
    if (degrees := _checked_degrees(latitude, longitude)) is None:
        return None
    cells = np.asarray(table.load(...), np.intp) - 1
    is_used = np.arange(table.shape[1]) < (_first_row(counts)[:, None] if counts else table.shape[1])
    return *degrees, np.where(is_used & (cells >= 0) & (cells < len(degrees[0])), cells, -1)


def _with_corners(grid: Grid, read: Callable[[], _Polygons | None]) -> Grid:
    if (polygons := read()) is None:
        return grid
    latitude, longitude, cells = polygons
    if grid.areas is None:
        grid = replace(grid, areas=polygon_areas(unit_vectors(latitude, longitude), cells)[None])
    corners = packed_corners(latitude, longitude)[cells]
    corners[cells < 0] = np.nan
    return replace(grid, corners=corners[None]) if lie_around_centres(corners, grid) else grid


def _degree_name(array: Array) -> str | None:
    """As `geographic`, but also by the names and the radians that meshes have."""
    if array.dtype.kind not in "iuf":
        return None
    named = _IN_RADIANS.fullmatch(array.name) or _OTHER_NAMES.fullmatch(array.name)
    if named and array.text("units").lower()[:3] in ("", "deg", "rad"):
        return "latitude" if "lat" in array.name.lower() else "longitude"
    return geographic(array)


def _axes_beside_time(array: Array) -> list[str]:
    return [dim for n, dim in enumerate(array.dims) if n or role_of(dim, None) != "time"]


def _first_row(array: Array, dim: str | None = None) -> np.ndarray:
    along = dim or array.dims[-1]
    return values_of(array, tuple(slice(None) if own_dim == along else 0 for own_dim in array.dims)).astype(
        np.float64
    )


def _in_degrees(array: Array, values: np.ndarray) -> np.ndarray:
    units = array.text("units").lower()
    in_radians = units.startswith("rad") or (not units and _IN_RADIANS.fullmatch(array.name))
    return np.degrees(values, dtype=np.float64) if in_radians else values.astype(np.float64)


def _checked_degrees(latitude: Array, longitude: Array) -> tuple[np.ndarray, np.ndarray] | None:
    """Return latitudes and longitudes in degrees.

    Return None if the latitudes are out of range, or if everything is 0, as in an idealized model.
    """
    for coordinate in latitude, longitude:
        if len(coordinate.dims) > 1 and not np.allclose(
            _first_row(coordinate), values_of(coordinate, -1), equal_nan=True
        ):
            raise GridshardError(
                f"its points move, since '{coordinate.name}' changes with time. Keep only points with fixed "
                "positions in the file."
            )
    lat, lon = (_in_degrees(coordinate, _first_row(coordinate)) for coordinate in (latitude, longitude))
    if not 0 <= np.nanmax(np.abs(lat), initial=-1) <= 90.001 or not (lat.any() or lon.any()):
        return None
    return lat.clip(-90, 90), lon


def _centres(latitude: np.ndarray, longitude: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    nodes = unit_vectors(latitude, longitude)
    total = sum((np.where(corner[:, None] >= 0, nodes[corner], 0) for corner in cells.T), np.zeros(3))
    return tuple(degrees_of(total).T)
