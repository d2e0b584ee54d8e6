"""Ultralytics changes the whole process, on import and in training. This puts it back."""

import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import torch
from PIL import Image


@contextmanager
def contained() -> Iterator[None]:
    """Keep Ultralytics offline and quiet, and undo what it does to the whole process."""
    environment = dict(os.environ)
    patched = [(Image, "open"), (torch, "save"), (cv2, "imread"), (cv2, "imwrite"), (cv2, "imshow")]
    functions = [getattr(module, name) for module, name in patched]
    threads = cv2.getNumThreads(), torch.get_num_threads()
    seeds = random.getstate(), np.random.get_state()
    with TemporaryDirectory() as settings, np.printoptions(), torch.random.fork_rng(devices=[]):
        os.environ.update(
            YOLO_CONFIG_DIR=settings,
            YOLO_OFFLINE="true",
            YOLO_AUTOINSTALL="false",
            YOLO_VERBOSE="false",
        )
        try:
            yield
        finally:
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
            os.environ.update(environment)
            for (module, name), function in zip(patched, functions, strict=True):
                setattr(module, name, function)
            cv2.setNumThreads(threads[0])
            torch.set_num_threads(threads[1])
            random.setstate(seeds[0])
            np.random.set_state(seeds[1])
