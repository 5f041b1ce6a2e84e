"""Runs each case beside its baseline. Every measurement has a fresh process, so that its peak memory is its own."""

import json
import multiprocessing
import os
import platform
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

CASES = ("step", "shared", "lxmert", "million", "tsv", "commands")


def prepare(case: str, folder: Path, programs: Path, graphs: Path, scale: float) -> None:
    import commands
    import training_step
    import workloads

    if case == "step":
        training_step.prepare(folder, workloads.read_questions(programs), int(12_400 * scale))
    elif case == "shared":
        training_step.prepare_shared(folder, workloads.read_questions(programs), int(12_400 * scale))
    elif case == "lxmert":
        workloads.write_lxmert(folder, workloads.read_questions(programs))
    elif case == "million":
        scenes = workloads.read_graphs(graphs)
        workloads.write_gqa(folder / "data", workloads.read_questions(graphs), int(1e6 * scale), 4, scenes)
        (folder / "words.vec").write_text("2 4\nleft 1 0 0 0\nright 0 1 0 0\n", encoding="utf-8")
    elif case == "commands":
        commands.prepare(folder, programs, graphs, scale)
    else:
        workloads.write_tsv(folder / "vg_gqa_obj36.tsv", 10 * scale)


def measure(case: str, folder: Path, programs: Path, device: str, rounds: int) -> dict:
    started = time.perf_counter()
    from timing import OwnMemory, peak_gigabytes

    os.environ["NMN_CACHE"] = str(folder / "cache")
    if case == "step":
        import training_step

        result = training_step.measure(folder, device, rounds)
    elif case == "shared":
        import training_step

        result = training_step.measure_shared(folder, device, min(rounds, 3))
    elif case == "lxmert":
        import lxmert_encoding
        import workloads

        result = lxmert_encoding.measure(folder, workloads.read_questions(programs), device, min(rounds, 3))
    elif case == "commands":
        import commands

        return commands.measure(folder, device, rounds)
    elif case == "tsv":
        from nmn_plugins.datasets.gqa.regions import find_regions

        find_regions(folder, ["train"], None, None).open()
        result = {"tsv_seconds": time.perf_counter() - started}
    else:
        import training_step

        own = OwnMemory()
        # Tiny vectors keep encoding out of this figure, which is about reading, converting and teaching.
        tiny = {"features": "fasttext", "encoder": str(folder / "words.vec"), "nmn.width": 32}
        training_step.step_case(
            training_step.trainer_for(training_step.gqa_settings(folder, device) | tiny, folder / "run"), 1
        )()
        result = {f"{case}_seconds": time.perf_counter() - started, f"{case}_own_gigabytes": own.gigabytes}
    return result | {f"{case}_peak_gigabytes": peak_gigabytes()}


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(
    cases: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(CASES)}; all by default.")] = None,
    gqa: Annotated[
        Path | None, Option(help="GQA's questions and scene graphs; by default the samples in NMN_SAMPLE_DATA.")
    ] = None,
    scale: Annotated[float, Option(help="Multiplies every case's number of questions, and the TSV's 10 GB.")] = 1.0,
    rounds: Annotated[int, Option(help="Timed rounds, of which the median counts.")] = 5,
    device: Annotated[str, Option(help="cpu or cuda; CUDA when present.")] = "auto",
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    samples = os.environ.get("NMN_SAMPLE_DATA")
    if not gqa and not samples or not set(cases or ()) <= set(CASES):
        raise typer.BadParameter(
            f"Give --gqa a folder of GQA's questions, or set NMN_SAMPLE_DATA. The cases are {CASES}."
        )
    programs, graphs = (gqa or Path(samples) / name for name in ("gqa-sample", "gqa-graphs"))
    results = {"machine": f"{platform.machine()}, {os.cpu_count()} cores", "questions_per_second": {}}
    for case in cases or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            apart(prepare, case, Path(scratch), programs, graphs, scale)
            for name in [case, "million_again"] if case == "million" else [case]:
                result = apart(measure, name, Path(scratch), programs, device, rounds)
                results["questions_per_second"] |= result.pop("questions_per_second", {})
                results |= result
    if as_json:
        print(json.dumps(results, indent=1))
        return
    speeds = {f"{name} (questions/s)": speed for name, speed in results.pop("questions_per_second").items()}
    timings = results.pop("commands", {})
    for name, value in (speeds | results).items():
        shown = f"{value:,.0f}" if name in speeds else f"{value:.3g}" if isinstance(value, float) else value
        print(f"{name:<50}{shown}")
    for name, sizes in timings.items():
        cells = (f"{size} {each['seconds']:.3g} s, {each['gigabytes']:.1f} GB" for size, each in sizes.items())
        print(f"{name:<50}{'; '.join(cells)}")


if __name__ == "__main__":
    typer.run(main)
