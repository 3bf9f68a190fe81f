"""Print the best triplets of an exported model, with only ONNX Runtime, NumPy and OpenCV.

    python run_onnx.py model.onnx photo.jpg [next_frame.jpg ...]

A temporal model takes the pictures as the frames of one video.
"""

import json
import os
import sys

import cv2
import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read on import
import onnxruntime


def prepare(bgr: np.ndarray, channel_order: str, short_side: int, longest_side: int) -> np.ndarray:
    height, width = bgr.shape[:2]
    scale = min(short_side / min(height, width), longest_side / max(height, width)) or 1
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    resized = cv2.resize(bgr, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    return cv2.cvtColor(resized, cv2.COLOR_BGR2RGB) if channel_order == "RGB" else resized


def main(model: str, *photos: str) -> None:
    session = onnxruntime.InferenceSession(model)
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    things, predicates = about["thing_classes"], about["predicate_classes"]
    names = [output.name for output in session.get_outputs()]
    # A state of zeros means that there is no frame before.
    state = {one.name: np.zeros(one.shape, np.float32) for one in session.get_inputs()[1:]}

    for photo in photos:
        bgr = cv2.imread(photo)
        if bgr is None:
            sys.exit(f"{photo} is not a picture.")
        inputs = {"image": prepare(bgr, **about["preprocessing"]), **state}
        pairs = dict(zip(names, session.run(None, inputs), strict=True))
        state = {"state": pairs["next_state"]} if state else {}
        pixels = np.tile(bgr.shape[1::-1], 2)
        for n in range(min(5, len(pairs["subject_scores"]))):  # pairs come best first
            predicate = pairs["predicate_scores"][n].argmax()
            score = pairs["predicate_scores"][n, predicate]
            ends = []
            for role in ("subject", "object"):
                score *= pairs[f"{role}_scores"][n]
                box = (pairs[f"{role}_boxes"][n] * pixels).round().astype(int).tolist()
                ends.append(f"{things[pairs[f'{role}_classes'][n]]} {box}")
            if predicates[predicate] in about["reversed_predicates"]:
                ends.reverse()
            print(f"{photo}: {score:.3f} {ends[0]} {predicates[predicate]} {ends[1]}")


if __name__ == "__main__":
    main(*sys.argv[1:])
