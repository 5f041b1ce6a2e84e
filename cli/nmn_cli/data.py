from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import nmn_core
from nmn_cli import options
from nmn_cli.output import group
from nmn_core.kit import Assignments, Recipe, examples, percent, print_json, print_table

app = group("Check datasets, and make questions for them.")
Folder = Annotated[str, Argument(metavar="DIR", help="A dataset's folder, or `demo`.", show_default=False)]
PROBLEMS_SHOWN = 50


@app.command(epilog=examples("nmn data check ~/gqa", "nmn data check demo --json"))
def check(
    folder: Folder,
    dataset: options.Dataset = None,
    regions: options.Regions = None,
    modules: options.Modules = None,
    assignments: Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Read every split and list all problems, with the teacher's accuracy and the detector's coverage."""

    report = nmn_core.check_data(
        folder, options.data_settings(assignments, data=folder, dataset=dataset, regions=regions, modules=modules)
    )
    problems = report["problems"]
    if as_json:
        print_json(report)
    else:
        rows = [
            (
                name,
                *(f"{each[key]:,}" for key in ("questions", "converted", "images", "pictures", "scene_graphs")),
                _short(each["regions"]),
                percent(each["teacher_accuracy"]),
                *(percent(each["coverage"] and each["coverage"][key]) for key in ("matched", "found")),
            )
            for name, each in report["splits"].items()
        ]
        print_table(
            [
                "split",
                "questions",
                "programs",
                "images",
                "pictures",
                "graphs",
                "regions",
                "teacher right",
                "IoU > 0.5",
                "IoU >= 0.1",
            ],
            rows,
        )
        print(
            f"\n{len(problems):,} problem(s):" if problems else "\nNo problems.", *problems[:PROBLEMS_SHOWN], sep="\n"
        )
        if len(problems) > PROBLEMS_SHOWN:
            print("... and more, which --json lists.")
    raise typer.Exit(1 if problems else 0)


@app.command(
    epilog=examples(
        "nmn data synthesize ~/gqa --split val --out synthetic", "nmn train --data synthetic --features bert"
    )
)
def synthesize(
    folder: Folder,
    out: Annotated[Path, Option(metavar="DIR", help="The new dataset, in the jsonl layout.")],
    split: Annotated[
        list[str] | None, Option(help="Whose scene graphs to use; the training splits' by default.")
    ] = None,
    per_image: Annotated[int, Option(min=1, help="Questions per scene graph.")] = 20,
    test_share: Annotated[float, Option(min=0, max=0.9, help="Share of the images that form the split `test`.")] = 0.2,
    seed: Annotated[int, Option(help="The random seed.")] = 0,
    dataset: options.Dataset = None,
    regions: options.Regions = None,
    modules: options.Modules = None,
    assignments: Assignments = None,
) -> None:
    """Make questions, with programs and answers, for a dataset's scene graphs."""

    data = nmn_core.load_data(
        folder, options.data_settings(assignments, data=folder, dataset=dataset, regions=regions, modules=modules)
    )
    made = nmn_core.synthesize_data(data, out, per_image, seed, test_share, split)
    counts = " and ".join(f"{count:,} {name}" for name, count in made["questions"].items())
    print(f"Wrote {counts} questions on {made['images']:,} images to {out}")
    if skipped := made["scene_graphs_without_regions"]:
        print(f"{skipped:,} scene graphs were left out, because their images have no regions.")


def _short(extractor: str | None) -> str:
    recipe = Recipe.parse(extractor or "")
    return f"{recipe.extractor} {recipe.fingerprint}" if recipe else extractor or "none"
