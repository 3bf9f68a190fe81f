import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from relation_det import InputError
from relation_det.config.files import load_config

CLEAN = "_BASE_: configs/vrd/pst_R_50.yaml\nSOLVER:\n  MAX_ITER: 300\n  BASE_LR: 0.001\n"


@pytest.fixture
def read(tmp_path):
    def read(text, *overrides, encoding="utf-8"):
        (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "mine.yaml", overrides)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("300", "300.0"),
        CLEAN.replace("300", '"300"'),
        CLEAN.replace("0.001", "1e-3"),
        CLEAN.replace("SOLVER", "solver").replace("MAX_ITER", "Max_Iter"),
        CLEAN.replace("_BASE_", "_base_"),
        CLEAN + "MODEL:\n",
        CLEAN + "DATASETS:\n  TRAIN: vrd_train_split\n  TEST: ('vrd_test',)\n",
        CLEAN + "MODEL:\n  META_ARCHITECTURE: pst\n  PST:\n    INFERENCE: Part\n",
    ],
)
def test_ordinary_variations_give_the_clean_config(read, text):
    assert read(text) == read(CLEAN)


def test_overrides_as_people_type_them(read):
    cfg = read(
        CLEAN,
        *("DATASETS.TRAIN", "my data/train.json", "DATASETS.TEST", '("a.json", "b.json")'),
        *("INPUT.MIN_SIZE_TRAIN", "320", "SOLVER.STEPS", "10,20", "OUTPUT_DIR", "2024"),
        *("INPUT.CROP.ENABLED", "false", "MODEL.WEIGHTS", "''", "SOLVER.BASE_LR", "1"),
    )
    assert (cfg.DATASETS.TRAIN, cfg.DATASETS.TEST) == (
        ("my data/train.json",),
        ("a.json", "b.json"),
    )
    assert (cfg.INPUT.MIN_SIZE_TRAIN, cfg.SOLVER.STEPS) == ((320,), (10, 20))
    assert (cfg.OUTPUT_DIR, cfg.INPUT.CROP.ENABLED, cfg.MODEL.WEIGHTS) == ("2024", False, "")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("MAX_ITER", "MAX_ITERS"), "Did you mean SOLVER.MAX_ITER?"),
        (CLEAN.replace("300", "300.5"), "SOLVER.MAX_ITER needs a value like"),
        (CLEAN.replace("300", "-1"), "at least 0"),
        (CLEAN + "SOLVER:\n  IMS_PER_BATCH: 2\n", "SOLVER stands twice"),
        (CLEAN + "MODEL:\n  PST:\n    QUERIES: matrix\n", "choose one of composite"),
        (CLEAN + "MODEL:\n  PST:\n    QUERIES: vector\n", "TRIPLET_HEAD"),
        (CLEAN.replace("  MAX", "\tMAX"), "line 3"),
        ("_BASE_: mine.yaml", "circle"),
        ("_BASE_: https://example.invalid/base.yaml", "no such config file"),
        ("- a list", "KEY: value"),
        ("[" * 5000, "not plain YAML"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_mistake_names_the_file_and_the_fix(read, text, message):
    with pytest.raises(InputError) as error:
        read(text)
    assert message in str(error.value) and ".yaml" in str(error.value)


def test_a_config_runs_no_code(read, tmp_path):
    marker = tmp_path / "ran"
    with pytest.raises(InputError, match="not plain YAML"):
        read(f"SEED: !!python/object/apply:os.mkdir [{marker}]")
    with pytest.raises(InputError, match="SEED"):
        read(CLEAN, "SEED", f"__import__('os').mkdir('{marker}')")
    assert not marker.exists()


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)
KEYS = ["SEED", "SOLVER", "SOLVER.STEPS", "SOLVER.BASE_LR", "DATASETS.TRAIN", "INPUT.CROP.SIZE"]
KEYS += ["INPUT.CROP.ENABLED", "MODEL.PST.QUERIES", "MODEL.RELATION.HIDDEN_DIM", "_BASE_", "A.B"]


@given(st.sampled_from(KEYS), values)
def test_any_value_loads_or_gets_a_clear_error(tmp_path_factory, key, value):
    path = tmp_path_factory.getbasetemp() / "fuzzed.yaml"
    path.write_text(yaml.safe_dump({"_BASE_": "quick/pst_tiny.yaml", key: value}))
    try:
        cfg = load_config(path)
    except InputError as error:
        assert len(str(error).splitlines()) <= 2
    else:
        assert isinstance(cfg.SEED, int) and all(
            isinstance(name, str) for name in cfg.DATASETS.TRAIN
        )
