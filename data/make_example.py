"""Write the simulated field and series in example/. The true effect is 0.5."""

from pathlib import Path

from xpcf.datasets import simulate_grid

if __name__ == "__main__":
    folder = Path(__file__).parent / "example"
    folder.mkdir(exist_ok=True)
    ds = simulate_grid(360, shape=(12, 24), random_state=3).reset_coords(drop=True)
    packing = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 280, "_FillValue": -32768}
    field = ds[["field"]].rename(field="temperature").drop_attrs(deep=False)
    field.to_netcdf(folder / "field.nc", encoding={"temperature": packing | {"zlib": True}})
    for name, role in (("rain_south", "treatment"), ("rain_north", "outcome")):
        ds[role].to_series().rename(name).round(3).to_csv(folder / f"{name}.csv")
