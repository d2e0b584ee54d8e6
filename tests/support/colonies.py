"""Circles of x, y and radius in pixels, as each labelling tool would save them."""

import json


def yolo(circles, size):
    width, height = size
    return "".join(
        f"0 {x / width:.6f} {y / height:.6f} {2 * r / width:.6f} {2 * r / height:.6f}\n"
        for x, y, r in circles
    )


def labelme(circles, size, kind):
    def points(x, y, r):
        corners = [[x - r, y - r], [x + r, y + r]]
        return {"point": [[x, y]], "circle": [[x, y], [x + r, y]], "rectangle": corners}[kind]

    shapes = [{"label": "colony", "shape_type": kind, "points": points(*c)} for c in circles]
    frame = {"imageWidth": size[0], "imageHeight": size[1], "imagePath": "old name.jpg"}
    return json.dumps({"flags": {}, "shapes": shapes, **frame})


def agar(circles):
    labels = [
        {"class": "E.coli", "x": x - r, "y": y - r, "width": 2 * r, "height": 2 * r}
        for x, y, r in circles
    ]
    return json.dumps({"background": "dark", "colonies_number": len(labels), "labels": labels})


def microbia(kinds):
    entries = {
        name: {
            "Segment Relative Path": f"segments\\{name}.png",
            "Binary Segment Relative Path": f"masks\\{name}.png",
            "data": {"segment_type": {"text": kind}},
        }
        for name, kind in kinds.items()
    }
    return json.dumps(entries)
