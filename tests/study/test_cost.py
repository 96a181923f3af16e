import pytest

from harness.study.calibration import Calibration
from harness.study.cost import estimate_seconds
from tests.support.builders import build_plan


def test_calibration_prefers_most_specific_group(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path))
    plan = build_plan(
        tmp_path,
        {"method": ["auxiliary", "lexicon"], "corpus": "noise"},
        {"method": "none", "hidden": 9},
    )
    objects = plan.inputs.objects
    baseline, other_encoder, auxiliary, lexicon = (run.spec for run in plan.runs)
    calibration = Calibration()
    calibration.record_run(baseline, objects, 3 * estimate_seconds(baseline, objects))
    calibration.record_run(auxiliary, objects, 5 * estimate_seconds(auxiliary, objects))
    calibration.save()

    def get_scale_factor(spec):
        return Calibration().estimate_seconds(spec, objects) / estimate_seconds(spec, objects)

    assert [
        get_scale_factor(baseline),
        get_scale_factor(auxiliary),
        get_scale_factor(other_encoder),
    ] == pytest.approx([3, 5, 1])
    assert 3 < get_scale_factor(lexicon) < 5
