import numpy as np
import pytest

import xpcf
from xpcf.datasets import load_enso, load_summer_nao


class TestOverlap:
    NINO = {"lat": (-5, 5), "lon": (190, 240)}  # noqa: RUF012

    @pytest.mark.parametrize("role", ["treatment", "outcome"])
    @pytest.mark.parametrize("labelled", [True, False])
    def test_a_nino_box_inside_the_field_is_refused(self, role, labelled):
        ds = load_enso()
        nino = ds.sst.pcf.area_mean(**self.NINO)
        pair = {
            "treatment": "sahara",
            "outcome": "sahara",
            role: nino if labelled else nino.drop_attrs(),
        }
        with pytest.raises(xpcf.InputError, match=f"contains the {role}.*exclude="):
            ds.pcf.fit(**pair)

    def test_excluding_the_tropics_mends_it(self):
        ds = load_enso()
        result = ds.pcf.fit(ds.sst.pcf.area_mean(**self.NINO), "sahara", exclude={"lat": (-30, 20)})
        assert 0.05 < result.report["overlap"] < 0.6

    def test_a_small_box_or_one_cell_of_a_short_record_is_recognised(self, data):
        ds = load_summer_nao("z500", data)
        for series in (ds.hgt.pcf.area_mean((0, 5), (300, 305)), ds.hgt.sel(lat=10, lon=320)):
            with pytest.raises(xpcf.InputError, match="contains the treatment"):
                ds.pcf.fit(series, "denmark")

    def test_a_near_copy_warns(self, grid):
        near = grid.confounder + 0.17 * np.random.default_rng(0).standard_normal(240)
        with pytest.warns(xpcf.OverlapWarning, match="exclude") as caught:
            assert "nearly contains" in repr(grid.pcf.fit(near, "outcome"))
        assert caught[0].filename == __file__
