"""WRF's and ROMS's variables on the faces of cells, against NumPy."""

import numpy as np
import pytest
import xarray
from support import close, config, frames, noise, preprocessor, quantities, refused, windows

import gridshard

T, U, V, W = (
    noise(4, 3, 5, 6),
    noise(4, 3, 5, 7, seed=1),
    noise(4, 3, 6, 6, seed=2),
    noise(4, 4, 5, 6, seed=3),
)
CENTRED_U, CENTRED_V = (U[..., 1:] + U[..., :-1]) / 2, (V[:, :, 1:] + V[:, :, :-1]) / 2
CENTRED_W = (W[:, 1:] + W[:, :-1]) / 2
TIME = np.datetime64("2000-01-01", "ns") + np.arange(4) * np.timedelta64(6, "h")


def wrf(chunks=None, **more):
    z, y, x = "bottom_top", "south_north", "west_east"
    fields = {
        "T": (("Time", z, y, x), T),
        "U": (("Time", z, y, f"{x}_stag"), U),
        "V": (("Time", z, f"{y}_stag", x), V),
        "W": (("Time", f"{z}_stag", y, x), W),
        "XLAT": ((y, x), np.broadcast_to(40.0 + np.arange(5)[:, None], (5, 6))),
        "XLONG": ((y, x), np.broadcast_to(10.0 + np.arange(6), (5, 6))),
    } | {name: (("Time", z, y, x), values, {"units": "Pa"}) for name, values in more.items()}
    encoding = {name: {"chunksizes": chunks} for name in "TUVW" if chunks}
    xarray.Dataset(fields, {"Time": TIME}).to_netcdf("a.nc", encoding=encoding)
    return "a.nc"


@pytest.mark.parametrize("chunks", [None, (4, 2, 2, 3)])
def test_wrf_s_winds_come_to_the_centres_and_the_mass_levels(chunks):
    expected = np.concatenate([CENTRED_U, T, CENTRED_V, CENTRED_W], 1)
    close(frames(wrf(chunks), variables=["U", "T", "V", "W"]), expected)
    some = {"levels": [2, 0], "crop": {"rows": [1, 4], "cols": [2, 6]}, "scale": {"W_0": 100}}
    expected[:, 9] *= 100
    close(frames("a.nc", variables=["U", "W"], **some), expected[:, [2, 0, 11, 9], 1:4, 2:6])


def test_a_variable_alone_stays_on_its_faces():
    close(frames(wrf(), variables="U"), U)
    close(frames("a.nc", variables="W"), W)
    close(frames("a.nc", variables=["U", "V"]), np.concatenate([CENTRED_U, CENTRED_V], 1))
    assert quantities("a.nc", variables=["U", "V"])["U_0"].component.partner == "V"


def test_half_levels_are_not_taken_for_mass_levels():
    wrf(P=np.broadcast_to(np.array([9e4, 7e4, 5e4])[:, None, None], T.shape))
    transforms = [{"to_levels": {"levels": 800, "along": "P"}}, {"select": "W"}]
    close(frames("a.nc", variables=["W", "P"], transforms=transforms)[:, 0], CENTRED_W[:, :2].mean(1))
    with pytest.warns(gridshard.GridshardWarning, match="left out U, V"), refused("'W'", "`variables`"):
        frames("a.nc", levels=[0, 1], transforms=transforms)


def test_roms_has_one_face_at_its_edges():
    u, v = U[..., :5], V[:, :, :4]
    xarray.Dataset(
        {
            "temp": (("ocean_time", "s_rho", "eta_rho", "xi_rho"), T),
            "u": (("ocean_time", "s_rho", "eta_u", "xi_u"), u),
            "v": (("ocean_time", "s_rho", "eta_v", "xi_v"), v),
            "w": (("ocean_time", "s_w", "eta_rho", "xi_rho"), W),
        },
        {"ocean_time": TIME, "s_rho": [-0.75, -0.5, -0.25], "s_w": [-1, -0.6, -0.4, 0]},
    ).to_netcdf("a.nc")
    found = gridshard.open_source("a.nc", variables=["u", "v", "w"])
    u, v = np.pad(u, [(0, 0)] * 3 + [(1, 1)], "edge"), np.pad(v, [(0, 0), (0, 0), (1, 1), (0, 0)], "edge")
    close(
        found[:, 0],
        np.concatenate([(u[..., 1:] + u[..., :-1]) / 2, (v[:, :, 1:] + v[:, :, :-1]) / 2, CENTRED_W], 1),
    )
    assert found.channel.values[-1] == "w_-0.25"


@pytest.mark.parametrize("variables, expected", [(["T", "W"], CENTRED_W), ("W", W)])
def test_new_files_get_the_levels_of_training(variables, expected):
    prep = preprocessor(config(windows({"x": {"channels": "W"}}), wrf(), variables=variables))
    for new in "a.nc", {"files": "a.nc", "variables": ["T", "W"]}:
        close(prep.inputs(new, time="latest")["x"][0, 0], expected[-1])
