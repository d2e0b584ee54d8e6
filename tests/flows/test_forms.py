"""Staff's forms, driven in a browser. Each leaves a screenshot in the test's temporary folder."""

import re

import pytest
from playwright.sync_api import expect

from petri_core.candidates.usual import usual_models
from petri_core.promotion import registry
from tests.support.bench import photo
from tests.support.servers import wait_for

pytestmark = pytest.mark.xdist_group("site")


@pytest.fixture
def submit(site, page, tmp_path):
    outside = []
    page.on(
        "request",
        lambda r: r.url.startswith((site.api.address, "data:", "blob:")) or outside.append(r.url),
    )

    def submit(name, **fields):
        """Fills in a flow's form by the titles that staff see, and returns the run's id."""
        page.goto(
            f"{site.api.address}/v2/deployments/deployment/{site.api.deployment(name)['id']}/run"
        )
        for title, value in fields.items():
            title = title.replace("_", " ").capitalize()
            if isinstance(value, list):
                page.get_by_role("button", name=f"Select {title}").click()
                for option in value:
                    page.get_by_role("option", name=option, exact=True).click()
                page.keyboard.press("Escape")
            elif value is True:
                page.get_by_role("switch", name=title).click()
            else:
                page.get_by_role("textbox", name=re.compile(f"^{title}")).fill(value)
        submit = page.get_by_role("button", name="Submit")
        submit.wait_for()
        page.screenshot(path=tmp_path / f"{name}.png")

        def accepted():
            with page.expect_response(re.compile("create_flow_run")) as created:
                submit.click()
            return created.value.status != 503 and created.value  # on SQLite, staff press again

        return wait_for(accepted, "the run").json()["id"]

    yield submit
    assert not outside


def said(site, *run_ids):
    states = [site.api.finish(run_id) for run_id in run_ids]
    assert [state["type"] for state in states] == ["COMPLETED"] * len(states), states
    return " ".join(state["message"] for state in states)


def test_staff_retrain_keep_their_choice_and_steer_the_champion(site, submit, page, tmp_path):
    bench = site.bench
    before = bench.champion()
    for seed in range(14):
        bench.put(f"labelled/<b>a|b*_[x](y)/{seed}.jpg", photo(seed, 5))
    run_id = submit("retrain", models=["dinov2-probe"], every_night=True)
    assert "is the new champion" in said(site, run_id)
    assert usual_models(bench.lab, "classify") == ["dinov2-probe"]
    after = bench.champion()

    page.goto(f"{site.api.address}/v2/runs/flow-run/{run_id}?tab=Artifacts")
    expect(page.get_by_text("retrain classify").first).to_be_visible(timeout=30_000)
    page.get_by_text(re.compile("^(Nobody needs to act|Please act)")).click()
    expect(page.get_by_role("cell", name="<b>a|b*_[x](y)", exact=True).first).to_be_visible(
        timeout=30_000
    )
    page.screenshot(path=tmp_path / "artifact.png")

    wrong = submit("promote", version="best")
    said(site, submit("rollback", reason="Too new"))
    assert bench.champion() == before
    failed = site.api.finish(wrong)
    assert (failed["type"], after in failed["message"]) == ("FAILED", True)
    assert "unpinned" in said(site, submit("unpin"))
    assert "is pinned" in said(site, submit("pin"))
    said(site, submit("promote", version=after))
    assert bench.champion() == after
    registry.set_pin(bench.lab, "classify", False, by="test")


def test_staff_mend_labels_score_and_fetch_plates_to_review(site, submit):
    bench = site.bench
    bench.put(
        plate := "unlabelled/red/again.jpg", bench.lab.bucket.read(bench.keys("labelled/red")[0])
    )
    for seed in (10, 11):
        bench.put(f"labelled/Serratia/{seed}.jpg", photo(seed, 1))
    said(site, submit("score"), submit("correct-label", photo="Serratia/10.jpg", label="red"))
    assert bench.predictions()[plate].label == "red"
    assert bench.keys("reports/results")
    said(
        site,
        submit("rename-class", old="Serratia", new="red", merge=True),
        submit("exclude-photo", photo="labelled/Serratia/10.jpg"),
        submit("export-review"),
    )
    status = bench.status()
    assert status["labelled/Serratia/10.jpg"].excluded
    assert status["labelled/Serratia/11.jpg"].label == "red"
    assert bench.keys("reports/review")


def test_staff_ask_why_a_plate_got_its_answer(site, submit):
    (plate,) = site.bench.upload("unlabelled", red=1)
    run_id = submit("explain", photo=plate)
    assert "red" in said(site, run_id)
    (artifact,) = site.api.of_run("artifacts", run_id)
    assert "data:image/" in artifact["data"]
