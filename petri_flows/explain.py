"""Explanations for staff. The docstring is the help that they read in the Prefect UI."""

from typing import Literal

from prefect import flow

from petri_core.explain.methods import MapChoice
from petri_core.lab import open_lab
from petri_core.reports.account import Account
from petri_flows.steps import accounted, step


@flow(flow_run_name="explain a photo")
@accounted
def explain(
    photo: str,
    task: Literal["classify", "count"] = "classify",
    heat_map: Literal["usual", MapChoice] = "usual",
    for_class: str = "",
    version: str = "",
) -> Account:
    """Shows a photo's likeliest classes, where the model looked, and similar labelled plates.

    Args:
        photo: Its file name or its path in the bucket, such as unlabelled/IMG_0042.jpg.
        task: `classify` explains its label; `count` its number of colonies.
        heat_map: The method that draws it. `usual` is HiResCAM for a label, and all for a count.
        for_class: Map what speaks for this class. Empty means the model's own answer.
        version: A stored model, such as dinov2-probe-v3. Empty means the champion.
    """
    from petri_core.explain import output
    from petri_core.explain.request import Request, explain_photo
    from petri_core.explain.subjects import stored

    lab = step(open_lab)()
    maps = None if heat_map == "usual" else heat_map
    request = Request(task=task, version=version, maps=maps, of_class=for_class)
    # Only the bucket is looked in: a form must not read a worker's own files.
    explanation = step(explain_photo)(lab, step(stored)(lab, photo), request)
    account = output.as_account(explanation)
    account.notes.append(f"The full page is in the bucket: {step(output.store)(lab, explanation)}")
    return account
