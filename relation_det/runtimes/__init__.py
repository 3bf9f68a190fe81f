"""What runs a model: a picture, a state and perhaps detections in, relations out."""
