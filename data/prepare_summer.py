"""Make the files of the summer NAO case from NCEP/NCAR monthly means. See README.md here."""

import argparse
from pathlib import Path

import xarray as xr

import xpcf
from xpcf.datasets.examples import SUMMER_FIELDS

REGIONS = {"dk": ((50, 60), (2, 15)), "med": ((36, 41), (10, 30))}


def summers(monthly: xr.DataArray, first: int) -> xr.DataArray:
    """Return June-August means from the year ``first`` to 2019."""
    return xpcf.seasonal_mean(monthly, "JJA").sel(year=slice(first, 2019))


def atlantic(field: xr.DataArray) -> xr.DataArray:
    """Cut out 280-360E, with the Greenwich meridian as 360."""
    shifted = field.assign_coords(lon=field.lon.copy(data=360 - (-field.lon.values) % 360))
    return shifted.sortby("lon").sel(lon=slice(280, 360))


def main(args: list[str] | None = None) -> None:
    """Write the files whose sources are given."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to make summer_nao/")
    parser.add_argument("--slp", type=Path, help="slp.mon.mean.nc")
    parser.add_argument("--hgt", type=Path, help="hgt.mon.mean.nc")
    parser.add_argument("--prate", type=Path, help="prate.sfc.mon.mean.nc")
    parser.add_argument("--nao", type=Path, help="the monthly index, such as nao.data")
    options = parser.parse_args(args)
    made = {}
    if options.slp:
        with xr.open_dataset(options.slp) as ds:
            north = ds.slp.sel(lat=ds.lat >= 20)
            made[SUMMER_FIELDS["slp"]] = summers(atlantic(north), 1950).assign_attrs(units="hPa")
    if options.hgt:
        with xr.open_dataset(options.hgt) as ds:
            level = ds.hgt.sel(level=500, drop=True) if "level" in ds.dims else ds.hgt
            made[SUMMER_FIELDS["z500"]] = summers(atlantic(level), 1981).assign_attrs(units="m")
    if options.prate:
        with xr.open_dataset(options.prate) as ds:
            for name, (lat, lon) in REGIONS.items():
                rain = summers(xpcf.area_mean(ds.prate, lat=lat, lon=lon), 1950)
                made[f"precip_jja_{name}.csv"] = rain.rename(f"{name}_precip_jja")
    if options.nao:
        made["nao_jja.csv"] = summers(xpcf.read_series(options.nao), 1950).rename("nao_jja")

    folder = options.folder / "summer_nao"
    if present := [name for name in made if (folder / name).exists()]:
        parser.error(f"{folder} already holds {', '.join(present)}; move them away first")
    folder.mkdir(parents=True, exist_ok=True)
    for name, values in made.items():
        if name.endswith(".nc"):
            values.to_netcdf(folder / name)
        else:
            values.to_series().to_csv(folder / name)
        print(f"Wrote {folder / name}")


if __name__ == "__main__":
    main()
