"""Real data: examples that come with the eofs package, and the paper's summer case."""

import os
import warnings
from importlib.resources import files
from pathlib import Path

import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.area_means import area_mean
from xpcf.inputs.files import open_dataset
from xpcf.inputs.series_files.reader import read_series

SUMMER_FIELDS = {"slp": "slp_jja_atlantic_1950-2019.nc", "z500": "z500_jja_atlantic_1981-2019.nc"}


def load_enso() -> xr.Dataset:
    """Load 50 winters of Pacific sea surface temperature, and two series that El Niño drives.

    The data ship with the eofs package. The pair is an illustration, picked from several.

    Returns
    -------
    xarray.Dataset
        ``sst``, the November-March anomaly, and December-February 500 hPa height over the
        ``caribbean`` (20-22.5N, 70-55W) and the ``sahara`` (20-25N, 0-20E), along January's
        ``year``.
    """
    sst = _winters("sst_ndjfm_anom.nc", "sst")
    sst = sst.assign_attrs(units="K", long_name="sea surface temperature anomaly")
    height = load_height()
    boxes = {"caribbean": ((20, 22.5), (-70, -55)), "sahara": ((20, 25), (0, 20))}
    series = {name: area_mean(height, lat=lat, lon=lon) for name, (lat, lon) in boxes.items()}
    return xr.merge([{"sst": sst, **series}], join="inner")


def load_height() -> xr.DataArray:
    """Load 65 winters of 500 hPa height over the North Atlantic, which ship with the eofs package.

    Returns
    -------
    xarray.DataArray
        The December-February mean in metres, along January's ``year``, as in `load_enso`.
    """
    return _winters("hgt_djf.nc", "z").rename("height").assign_attrs(units="m")


def _winters(file: str, variable: str) -> xr.DataArray:
    # One file spells the year 1 in a way that xarray warns of, and then reads rightly.
    quietly = warnings.catch_warnings(action="ignore", category=xr.SerializationWarning)
    with quietly, open_dataset(str(files("eofs") / "examples" / "example_data" / file)) as ds:
        return ds[variable].squeeze(drop=True).load().groupby("time.year").first(keep_attrs=True)


def data_folder() -> Path:
    """Return the folder of real data, which the environment variable ``XPCF_DATA`` names.

    Returns
    -------
    pathlib.Path

    Raises
    ------
    InputError
        If there is no such folder.
    """
    folder = Path(os.environ.get("XPCF_DATA", ""))
    if not (os.environ.get("XPCF_DATA") and folder.is_dir()):
        raise InputError("Set XPCF_DATA to a folder with the files that data/README.md lists.")
    return folder


def load_summer_nao(field: str = "slp", folder: str | os.PathLike[str] | None = None) -> xr.Dataset:
    """Load the paper's case: June-August rain in Denmark and the Mediterranean, and a field.

    Parameters
    ----------
    field : {"slp", "z500"}
        Sea-level pressure from 1950, or 500 hPa height from 1981; both to 2019.
    folder : str or path, optional
        Holds ``summer_nao/``. By default `data_folder`.

    Returns
    -------
    xarray.Dataset
        The field, ``mediterranean`` and ``denmark`` along ``year``, with the index as the
        coordinate ``nao``.
    """
    if field not in SUMMER_FIELDS:
        raise InputError(f"field={field!r} is not known; pass one of {list(SUMMER_FIELDS)}.")
    summer = Path(folder or data_folder()) / "summer_nao"
    with open_dataset(summer / SUMMER_FIELDS[field]) as stored:
        ds = stored.load()
    for name, stem in (("mediterranean", "precip_jja_med"), ("denmark", "precip_jja_dk")):
        # The files are in kg m-2 s-1.
        ds[name] = (86400 * read_series(summer / f"{stem}.csv")).assign_attrs(units="mm/day")
    ds["nao"] = read_series(summer / "nao_jja.csv")
    return ds.set_coords("nao")
