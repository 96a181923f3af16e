"""Merges of stores that are built in-process. Each run is trained once, for the whole sweep."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

import harness
from harness.errors import InputError
from harness.merging.plans import merge_plans
from harness.merging.prerequisites import check_same_prerequisites
from harness.merging.records import select_records
from harness.merging.sources import open_sources
from harness.reports.tables import render_csv
from harness.store.output import Output
from harness.store.store import Store
from harness.study import loader
from harness.study.manifest_builder import build_manifest
from harness.study.plan import make_plan
from tests.support.builders import get_unique_logged_ids, run_cli, train_in_process, write_study
from tests.support.servers import serve_bucket

GRID = {"method": "lexicon", "corpus": "planted", "signal": ["gaze", "permuted"]}
TINY_RUN = {"epochs": 1, "min_epoch_steps": 2, "dev_size": 20}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study"), GRID | TINY_RUN, seeds=5)


@pytest.fixture(scope="module")
def whole(study):
    train_in_process(make_plan(loader.load_study(study)), study.parent / "whole")
    return study.parent / "whole"


@pytest.fixture(scope="module")
def expected_tables(whole):
    return render_tables(harness.load_report(whole))


@pytest.fixture
def build_part(study, whole, tmp_path):
    """Return a function that stores a plan of the study, with the whole sweep's records."""

    def build(name, *options, only=(), study=study, **record_fields):
        source = loader.load_study(study, replace=options, only=only)
        plan, store = make_plan(source), Store(tmp_path / name)
        store.create()
        store.write_manifest(build_manifest(plan))
        store.write_test_labels(plan.inputs.data.get_task("toy"))
        for run_id in {run.spec.id for run in plan.runs} & Store(whole).list_run_ids():
            store.write_record(replace(Store(whole).read_record(run_id), **record_fields))
        return tmp_path / name

    return build


def render_tables(report):
    frames = {name: v for name, v in vars(report).items() if isinstance(v, pd.DataFrame)}
    return {f"{name}.csv": render_csv(frame) for name, frame in frames.items() if len(frame)}


def read_tree(*directories):
    files = (path for directory in directories for path in directory.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def merge_manifests(*parts, warn=pytest.fail):
    return merge_plans(open_sources(parts, Output("unused")), None, warn).manifest


def assert_refused(parts, message):
    out = parts[0].parent / "merged"
    with pytest.raises(InputError, match=message):
        harness.merge(parts, out=out)
    assert not out.exists()


def test_half_sweeps_give_csv_files_of_whole_sweep(build_part, study, whole, expected_tables):
    parts = [build_part("late", "seed=3,4"), build_part("early", "seeds=3")]
    for index, part in enumerate(parts):
        (part / "store/generators").mkdir()
        (part / f"store/generators/{index}.safetensors").write_text(str(index))
        (part / "store/generators/shared.safetensors").write_text("0")
    before, out = read_tree(*parts), parts[0].parent / "merged"
    report = harness.merge(parts, out=out)

    assert {path.name: path.read_bytes() for path in out.glob("*.csv")} == expected_tables
    assert harness.list_plans(out) == [*map(get_latest_plan, (*parts, whole))]
    assert get_unique_logged_ids(out) == set(report.runs["run_id"])
    generators = {path.stem: path.read_text() for path in out.glob("store/generators/*")}
    assert generators == {"0": "0", "1": "1", "shared": "0"}
    assert read_tree(*parts) == before
    summary = harness.load_study(study).plan(out)
    assert summary.done == summary.runs == 15


@pytest.mark.parametrize("title", ["scanpath generator", "gaze predictor"])
def test_models_with_different_weights_are_refused(build_part, title):
    parts = [build_part("late", "seed=3,4"), build_part("early", "seeds=3")]
    for index, part in enumerate(parts):
        path = part / f"store/{title.split()[1]}s/a.safetensors"
        path.parent.mkdir()
        save_file({"weight": np.full(2, index)}, path)
    assert_refused(parts, f"different values for the {title}")
    save_file({"weight": np.full(2, 0)}, path, {"seconds": "1"})
    check_same_prerequisites(open_sources(parts, Output("unused")))


def get_latest_plan(out):
    return harness.list_plans(out)[-1]


def test_only_parts_give_whole_plan(build_part, tmp_path):
    grid = GRID | TINY_RUN | {"corpus": ["planted", "noise", "lengths"]}
    study = write_study(tmp_path, grid, seeds=2)
    parts = [build_part(name, only=f"corpus={name}", study=study) for name in grid["corpus"]]
    assert merge_manifests(*parts).summarize() == get_latest_plan(build_part("all", study=study))
    two_corpora = build_part("two", only="corpus=planted,noise", study=study)
    assert merge_manifests(*parts[:2]).summarize() == get_latest_plan(two_corpora)


def test_parts_of_tuned_axis_are_refused(build_part, tmp_path):
    study = write_study(tmp_path, {"method": "auxiliary", "corpus": "noise", "lambda": [0.3, 1]})
    parts = [build_part(value, only=f"lambda={value}", study=study) for value in ("0.3", "1")]
    assert_refused(parts, "--only lambda changes")


def test_data_is_needed_only_for_different_cells(tmp_path, simulated):
    data = shutil.copytree(simulated.path, tmp_path / "data")
    study = write_study(tmp_path, GRID, seeds=2, simulation=None)
    options = {"a": {"replace": "seed=0"}, "b": {"replace": "seed=1"}, "c": {"only": "signal=gaze"}}
    for name, option in options.items():
        plan = make_plan(loader.load_study(study, **option), data)
        Store(tmp_path / name).write_manifest(build_manifest(plan))
    sources = open_sources([tmp_path / name for name in options], Output("unused"))
    assert merge_plans(sources[:2], tmp_path / "none", print).manifest.metadata.seeds == [0, 1]
    with pytest.raises(InputError, match=r"different cells.*--data"):
        merge_plans(sources, tmp_path / "none", print)
    dev_file = data / "toy/dev.conllu"
    dev_file.write_text(dev_file.read_text().replace("ADJ", "NOUN"))
    with pytest.raises(InputError, match="The data differs: the task toy"):
        merge_plans(sources, data, print)
    Store(tmp_path / "d").write_manifest(build_manifest(make_plan(loader.load_study(study), data)))
    assert_refused([tmp_path / "a", tmp_path / "d"], "The data differs: the task toy")


def test_parts_of_listed_seeds_plan_runs_of_whole_list(build_part, tmp_path):
    study = write_study(tmp_path, GRID, seeds=[333, 111, 555, 222])
    parts = [build_part(seeds, f"seed={seeds}", study=study) for seeds in ("222,111", "555,333")]
    assert merge_manifests(*parts).summarize() == get_latest_plan(build_part("all", study=study))


def test_unrelated_seed_lists_keep_stored_permutations(build_part, tmp_path):
    parts = [
        build_part(str(seeds), study=write_study(tmp_path, GRID, seeds=seeds))
        for seeds in ([111, 222], [333, 444], [555, 666, 111])
    ]
    warnings = []
    assert set(merge_manifests(*parts[:2], warn=warnings.append).runs["draw"]) == {None, 0}
    assert "another index in the merged list: 333, 444." in warnings[0]
    assert_refused(parts, "different runs for seed 111")


def test_different_study_is_refused(build_part):
    parts = [build_part("a", "seed=0"), build_part("b", "seed=1", "hidden=16")]
    assert_refused(parts, r"'grids.1.hidden' is not set in .*a and \[16\] in .*b")


def test_different_precision_is_refused(build_part):
    parts = [build_part("a", "seed=0"), build_part("b", "seed=1")]
    for part, precision in zip(parts, ("float32", "bfloat16"), strict=True):
        content = Store(part).read_manifest().to_dict()
        for cell in content["cells"]:
            cell["axes"] |= {"encoder": "bert", "precision": precision}
        Store(part).write_manifest(Store(part).read_manifest().from_dict(content))
        Store(part).write_precision(precision)
    assert_refused(parts, "float32 in .*a and in bfloat16 in .*b")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"part_versions": {"lexicon": 99}}, r"code versions: lexicon \d+ against 99"),
        ({"inputs": {}}, "different data: task"),
    ],
)
def test_different_code_is_refused(build_part, fields, message):
    assert_refused([build_part("a", "seed=0"), build_part("b", "seed=1", **fields)], message)


def test_conflicting_records_are_refused_unless_first_is_kept(build_part):
    first = build_part("a", "seed=0", machine={"processor": "A100"})
    second = build_part("b", "seeds=2", machine={"processor": "H100"}, dev_score=-1.0)
    assert_refused([first, second], "conflicting records: 3.*processor A100 against H100")
    warnings, sources = [], open_sources([first, second], Output("unused"))
    records = select_records(sources, warnings.append, keep_first=True)
    assert sorted(record.machine["processor"] for record in records.values()) == [
        *["A100"] * 3,
        *["H100"] * 3,
    ]
    assert len(warnings) == 1


def test_equal_duplicate_replaces_corrupt_record(build_part):
    parts = [build_part("a", "seed=0"), build_part("b", "seed=0", seconds=99.0)]
    corrupt = next(parts[0].glob("store/runs/*"))
    corrupt.write_bytes(b"corrupt")
    warnings, sources = [], open_sources(parts, Output("unused"))
    records = select_records(sources, warnings.append, keep_first=False)
    assert [run_id for run_id in records if records[run_id].source is sources[1]] == [corrupt.stem]
    assert corrupt.stem in warnings[0]


def test_report_names_seeds_paired_across_machines(build_part):
    store = Store(part := build_part("resumed", "seeds=2"))
    run_ids = store.read_manifest().runs["run_id"]
    for run_id in run_ids[2:]:  # one run of seed 0, and all of seed 1
        store.write_record(replace(store.read_record(run_id), machine={"processor": "H100"}))
    assert "In 1 seed (0), an arm and" in " ".join(harness.load_report(part).findings)


def test_unusable_output_is_refused(build_part, tmp_path):
    part, out = build_part("a", "seed=0"), tmp_path / "out"
    before = read_tree(part)
    for target in (part, part / "store/merged"):
        with pytest.raises(InputError, match="would change the input"):
            harness.merge([part], out=target)
    assert_refused([part, tmp_path / "typo"], "typo holds no sweep")
    assert read_tree(part) == before and not (tmp_path / "typo").exists()
    with pytest.raises(InputError, match="different studies"):
        harness.merge([part], out=build_part("other", "hidden=16"))
    with Output(out).acquire_lock(), pytest.raises(InputError, match="Another sweep"):
        harness.merge([part], out=out)
    (out / "runs.csv").write_text("user")
    with pytest.raises(InputError, match=r"holds a runs\.csv"):
        harness.merge([part], out=out)
    assert not Store(out).list_run_ids()


@pytest.mark.cluster
def test_command_merges_through_buckets(build_part, expected_tables, tmp_path):
    early, late = build_part("early", "seeds=3"), build_part("late", "seed=3,4")
    failed = next(early.glob("store/runs/*")).rename(tmp_path / "record")
    (failed_id,) = set(Store(early).read_manifest().runs["run_id"]) - Store(early).list_run_ids()
    Store(early).write_failure(failed_id, "out of memory")
    (early / "store/generators").mkdir()
    (early / "store/generators/a.safetensors").write_text("weights")
    with serve_bucket(tmp_path):
        report = harness.merge([early], out="s3://lab/all")
        assert report.runs.query("status == 'failed'")["error"].tolist() == ["out of memory"]
        failed.rename(early / f"store/runs/{failed_id}.parquet")
        assert harness.merge([late, early], out="s3://lab/all").is_complete
        files = Output("s3://lab/all").files
        assert {name: files.read(name) for name in expected_tables} == expected_tables
        assert files.exists("mlflow.db")
        process = run_cli("merge", "s3://lab/all", late, "--out", out := tmp_path / "merged")
    assert process.returncode == 0, process.stderr
    assert {path.name: path.read_bytes() for path in out.glob("*.csv")} == expected_tables
    assert (out / "store/generators/a.safetensors").read_text() == "weights"
