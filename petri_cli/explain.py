"""The command that shows why a model answers as it does."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from petri_cli.output import AsJson, print_account, print_rows
from petri_core.errors import PetriError
from petri_core.explain.methods import DEFAULT_MAP, KERNEL_STEPS, SIMILAR, STAGES, MapChoice

app = typer.Typer()


@app.command()
def explain(
    photo: Annotated[
        str,
        typer.Argument(
            metavar="PHOTO",
            help="A file, or a photo in the bucket by its name, path or hash.",
            show_default=False,
        ),
    ] = "",
    task: Annotated[
        Literal["classify", "count"],
        typer.Option(help="count: MicrobiaNet's maps for each segment."),
    ] = "classify",
    maps: Annotated[
        MapChoice | None,
        typer.Option("--map", help=f"[default: {DEFAULT_MAP}; all for count]"),
    ] = None,
    of_class: Annotated[
        str, typer.Option("--class", help="The class to map. [default: the model's answer]")
    ] = "",
    stage: Annotated[
        int | None,
        typer.Option(min=1, max=STAGES, help="Map one depth alone; 1 is the shallowest."),
    ] = None,
    version: Annotated[
        str, typer.Option(help="A stored model, as `petri models` lists it. [default: champion]")
    ] = "",
    similar: Annotated[int, typer.Option(min=0, max=50, help="How many similar plates.")] = SIMILAR,
    kernels: Annotated[
        bool, typer.Option("--kernels", help="Draw what the model's kernels respond to instead.")
    ] = False,
    steps: Annotated[int, typer.Option(min=1, help="For --kernels.")] = KERNEL_STEPS,
    out: Annotated[
        Path, typer.Option(help="A page (.html), the pictures alone (.png), or a folder.")
    ] = Path(),
    as_json: AsJson = False,
) -> None:
    """Show why a model answers as it does, with similar plates."""
    if not (photo or kernels):
        raise PetriError("Give a PHOTO, or --kernels.")
    if kernels and (photo or maps or of_class or stage):
        raise PetriError(
            "--kernels draws the model alone. Give no PHOTO, --map, --class or --stage."
        )
    from petri_core.explain import output
    from petri_core.explain.request import Request, explain_photo
    from petri_core.explain.subjects import local_or_stored
    from petri_core.lab import open_lab
    from petri_core.promotion.asked import model_of

    output.prepare_destination(out)
    lab = open_lab()
    if kernels:
        model = model_of(lab, task, version)
        from petri_core.explain.features import explain_kernels

        explanation = explain_kernels(lab, model, steps, named=bool(version))
    else:
        request = Request(
            task=task,
            version=version,
            maps=maps,
            of_class=of_class,
            stage=stage or 0,
            similar=similar,
        )
        explanation = explain_photo(lab, local_or_stored(lab, photo), request)
    written = output.write(explanation, out)
    if as_json:
        print_rows(
            [explanation.record | {"notes": explanation.notes, "out": str(written)}], [], True
        )
    else:
        print_account(output.as_account(explanation))
        print(f"\nThe pictures are in {written}")
