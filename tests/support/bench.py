"""A lab as its staff and its downstream systems see it: uploads, commands and SQL."""

import io
import json
import os
import subprocess
import sys
from functools import cache
from itertools import count

from PIL import Image
from sqlalchemy import text

from petri_core.intake.catalogue import take_in
from petri_core.intake.snapshot import freeze
from petri_core.lab import open_lab
from petri_core.settings import home
from petri_core.synthetic.plates import draw_plate

# The real code on a small pretrained backbone, so that a night takes a second or two.
QUICK_PROBE = """
[model.dinov2-probe]
backbone = "resnet18.a1_in1k"
size = 128
"""
LOOKS = {"cream": 0, "red": 1, "streak": 2, "swarm": 3}
PETRI = [sys.executable, "-m", "petri_cli"]


def encoded(image, format="JPEG", **options):
    data = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(
        data, format, **options
    )
    return data.getvalue()


@cache
def photo(seed, look=0):
    return encoded(draw_plate(seed, look, width=320, height=240).rgb, quality=90)


class Bench:
    def __init__(self, always=""):
        self._always = always
        self._seeds = count(1000)
        home().mkdir(parents=True, exist_ok=True)
        self.lab = None
        self.configure("")

    def configure(self, toml, models=QUICK_PROBE):
        if "unreviewed_accuracy" not in toml:  # a dozen plates can show no accuracy
            toml = f"unreviewed_accuracy = 0\n{toml}"
        if "report =" not in toml:  # it takes longer than the rest of a small night
            toml = f"report = false\n{toml}"
        (home() / "petri.toml").write_text(f"{self._always}\n{toml}\n{models}")
        self.close()
        self.lab = open_lab()

    def close(self):
        if self.lab:
            self.lab.db.engine.dispose()

    def put(self, key, data):
        self.lab.bucket.write(key, data.encode() if isinstance(data, str) else data)

    def delete(self, *keys):
        for key in keys:
            self.lab.bucket.delete(key)

    def keys(self, prefix):
        return sorted(entry.key for entry in self.lab.bucket.entries(prefix))

    def upload(self, area, **plates):
        """New plates of each look, in a folder named after it. Returns their keys."""
        keys = []
        for name, number in plates.items():
            for _ in range(number):
                seed = next(self._seeds)
                keys.append(f"{area}/{name}/{seed}.jpg")
                self.put(keys[-1], photo(seed, LOOKS[name]))
        return keys

    def sheet(self, key, labels):
        self.put(
            key, "file,label\n" + "".join(f"{file},{label}\n" for file, label in labels.items())
        )

    def take_in(self):
        return take_in(self.lab)

    def freeze(self, task="classify"):
        self.take_in()
        return freeze(self.lab, task)

    def retrain(self, *models, task="classify", from_scratch=False):
        from petri_flows.flows import retrain
        from petri_flows.steps import run_here

        return run_here(retrain, task=task, models=list(models), from_scratch=from_scratch)

    def score(self, everything=False):
        from petri_flows.flows import score
        from petri_flows.steps import run_here

        return run_here(score, everything=everything)

    def sql(self, query, **values):
        with self.lab.db.reading() as session:
            return session.execute(text(query), values).all()

    def one(self, query, **values):
        ((value,),) = self.sql(query, **values)
        return value

    def status(self):
        """photo_status by key, after taking in."""
        self.take_in()
        return {row.object_key: row for row in self.sql("SELECT * FROM photo_status")}

    def labels(self):
        return {key: row.label for key, row in self.status().items()}

    def predictions(self):
        return {row.object_key: row for row in self.sql("SELECT * FROM current_predictions")}

    def champion(self, task="classify"):
        query = "SELECT model_version FROM model_scores WHERE is_champion AND task = :task"
        return self.one(query, task=task)

    def decisions(self):
        return self.sql("SELECT * FROM champion_history ORDER BY id")


def petri(*arguments, fails=False, output=None, **variables):
    """Runs the command in a new process. Returns stdout, or stderr when it is meant to fail."""
    done = subprocess.run(
        [*PETRI, *map(str, arguments)], env=os.environ | variables, capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert (done.returncode != 0) == fails, done.stdout + done.stderr
    return getattr(done, output or ("stderr" if fails else "stdout"))


def petri_json(*arguments):
    return json.loads(petri(*arguments, "--json"))


def as_dict(probabilities):
    """SQLite gives JSON as text."""
    return json.loads(probabilities) if isinstance(probabilities, str) else probabilities
