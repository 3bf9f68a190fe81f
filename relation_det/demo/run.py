"""The demo: draw, train, score, predict."""

from pathlib import Path

from matplotlib.cbook import get_sample_data
from tabulate import tabulate

from relation_det.config.files import load_config, packaged_config
from relation_det.demo.drawing import draw_dataset
from relation_det.engine.run import train
from relation_det.inference.predictor import Predictor
from relation_det.utils.errors import InputError
from relation_det.workflows.predict import predict

# Pictures, or clips, for training, scoring and showing.
PHOTO_COUNTS, CLIP_COUNTS = (6000, 500, 24), (2000, 200, 6)
SHOWN_METRICS = ["rel/k70/R@10", "rel/k1/R@10", "phr/k70/R@10"]


def run_demo(output: Path, video: bool = False, steps: int | None = None) -> None:
    """A second run goes on from where the first one stopped."""
    files = []
    for seed, count in enumerate(CLIP_COUNTS if video else PHOTO_COUNTS):
        count = min(count, steps * 16) if steps else count
        folder = output / "data" / f"{'clips' if video else 'pictures'}_{count}_seed{seed}"
        if not (folder / "annotations.json").exists():
            print(f"Drawing {folder}", flush=True)
            draw_dataset(folder, count, seed, video)
        files.append(str(folder / "annotations.json"))
    training, test, shown = files

    rows = []
    for name in ["dds_video"] if video else ["pst", "dds"]:
        folder = output / (f"{name}_{steps}_steps" if steps else name)
        settings = ["DATASETS.TRAIN", training, "DATASETS.TEST", test, "OUTPUT_DIR", folder]
        settings += ["SOLVER.MAX_ITER", steps] if steps else []
        cfg = load_config(packaged_config(f"quick/{name}_tiny.yaml"), settings)
        scores = train(cfg, resume=True)[test]
        predict(Predictor(folder / "model_final.pth"), [shown], folder / "results")
        rows.append([name, *map(scores.get, SHOWN_METRICS), folder / "results/index.html"])
    print("\nRecall on drawings that the models have not seen:\n")
    print(tabulate(rows, ["model", *SHOWN_METRICS, "pictures of the results"], floatfmt=".1f"))
    if not video:
        show_starter(output / "starter")


def show_starter(folder: Path) -> None:
    """On a US Navy portrait of Grace Hopper, in the public domain, which Matplotlib carries."""
    try:
        predictor = Predictor()
    except InputError as error:
        print(f"\nThe starter model needs the model hub, so it is not shown.\n{error}")
        return
    print("\nThe starter model, on a real photo:\n")
    print(predict(predictor, [get_sample_data("grace_hopper.jpg", asfileobj=False)], folder))
