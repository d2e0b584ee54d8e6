"""The report's time and size, and the manual's pictures. All on drawn plates, in a temporary home.

    python -m benchmarks.report cost [--count 4695] [--model NAME]... [--keep FOLDER]
    python -m benchmarks.report pictures [--out docs/pictures]

`cost` runs two nights, and times the second one's report in a new process, imports included.
With `--keep`, the lab stays in that folder, and a later run only times the report again.
`pictures` needs Chromium. PETRI_* variables apply as usual.
"""

import argparse
import io
import os
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

from PIL import Image
from sqlalchemy import select

from benchmarks.scratch import save, scratch_lab
from petri_core.candidates.orders import Candidate
from petri_core.intake.catalogue import take_in
from petri_core.intake.snapshot import freeze
from petri_core.lab import Lab, open_lab
from petri_core.promotion.comparison import compare
from petri_core.promotion.evaluation import evaluate
from petri_core.promotion.registry import champion_model
from petri_core.reports.night import night_account
from petri_core.reports.page.publish import publish_report
from petri_core.reports.page.shelf import FOLDER, WORKINGS, newest_report
from petri_core.storage.tables import Model
from petri_core.synthetic.plates import draw_plates
from petri_flows.local import local_services
from petri_flows.night import retrain_now

DRAWN_MARK = "drawn-for-the-report-benchmark"


def night(bucket: Path, count: int, classes: int, seed: int, models: list[str]) -> None:
    for number, plate in enumerate(draw_plates(count, classes, seed)):
        save(plate.rgb, bucket / "labelled" / plate.label / f"{seed}-{number}.jpg")
    print(retrain_now(open_lab(), "classify", models).headline, flush=True)


def time_report(known: bool) -> str:
    """With `known`, the champion's heat maps are those of an earlier report."""
    lab = open_lab()
    intake, snapshot = take_in(lab), freeze(lab, "classify")
    with lab.db.reading() as session:
        stored = select(Model).where(Model.task == "classify").order_by(Model.number)
        newest = {model.name: model for model in session.scalars(stored)}
    comparison = compare(lab, snapshot, [Candidate(*pair, True) for pair in newest.items()])
    champion = champion_model(lab, "classify")
    if comparison.challenger and comparison.challenger.version == champion.version:
        with lab.db.reading() as session:  # it won, so it is set against the first night's again
            comparison.champion = champion = session.scalars(stored).first()
        comparison.before = replace(comparison.before, model=champion)
        comparison.scores[champion.version] = evaluate(lab, champion, snapshot)
    account = night_account(lab, intake, snapshot, comparison)
    for entry in [*lab.bucket.entries(FOLDER), *lab.bucket.entries(WORKINGS)]:
        if not (known and champion.manifest_sha256 in entry.key):
            lab.bucket.delete(entry.key)
    wall, processor = time.monotonic(), time.process_time()
    assert publish_report(lab, account, snapshot, comparison), account.to_do
    wall, processor = time.monotonic() - wall, time.process_time() - processor
    page = lab.bucket.read(newest_report(lab, "classify"))
    return (
        f"{len(snapshot.examples):,} plates, {len(comparison.scores)} models, heat maps for "
        f"{'the challenger' if known else 'both'}: {wall:.1f} s, {processor:.1f} s of processor, "
        f"{len(page) / 1e6:.2f} MB, {page.count(b'figure is missing')} figures missing"
    )


def cost(bucket: Path, options: argparse.Namespace) -> None:
    home = (options.keep or bucket.parent / "lab").absolute()
    os.environ |= {"PETRI_HOME": str(home), "PETRI_REPORT": "false"}
    if not (home / DRAWN_MARK).exists():
        if home.exists():
            raise SystemExit(f"{home} was not made by this benchmark. Name a new folder.")
        later = max(options.count // 6, 48)
        night(home / "bucket", options.count - later, 16, 1, ["dinov2-probe"])
        night(home / "bucket", later, 16, 2, options.model or ["dinov2-probe"])
        (home / DRAWN_MARK).touch()
    for known in (False, True):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            print(fresh.submit(time_report, known).result(), flush=True)


def pictures(lab: Lab, bucket: Path, out: Path) -> None:
    from playwright.sync_api import sync_playwright

    out.mkdir(parents=True, exist_ok=True)

    def keep(name: str, png: bytes) -> None:
        Image.open(io.BytesIO(png)).convert("RGB").quantize(128).save(out / name, optimize=True)

    with local_services(lab, 0, scheduled=False) as services, ExitStack() as stack:
        night(bucket, 70, 9, 1, ["dinov2-probe"])
        night(bucket, 530, 9, 2, ["dinov2-probe"])
        playwright = stack.enter_context(sync_playwright())
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page(viewport={"width": 1200, "height": 800})
        page.goto((bucket / newest_report(lab, "classify")).as_uri())
        nav = page.locator("nav").bounding_box()
        clip = {"x": 0, "y": 0, "width": 1200, "height": nav["y"] + nav["height"] + 12}
        keep("report.png", page.screenshot(clip=clip))
        keep("report-maps.png", page.locator("#model-0-how-it-groups-the-plates").screenshot())
        found = page.request.get(f"{services.address}/api/deployments/name/retrain/retrain")
        page.goto(f"{services.address}/v2/deployments/deployment/{found.json()['id']}/run")
        page.get_by_role("button", name="Select Models").wait_for()
        keep("run-form.png", page.screenshot())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=["cost", "pictures"])
    parser.add_argument("--count", type=int, default=4695)
    parser.add_argument("--model", action="append", default=[])
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--out", type=Path, default=Path("docs/pictures"))
    options = parser.parse_args()
    with scratch_lab() as (lab, bucket):
        if options.what == "cost":
            cost(bucket, options)
        else:
            pictures(lab, bucket, options.out)


if __name__ == "__main__":
    main()
