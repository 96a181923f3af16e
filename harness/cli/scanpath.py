"""The `harness scanpath` commands: train, evaluate and sample."""

import json
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import Data, Json, Offline

MAX_PATH_COUNT = 20
READERS_HELP = "A group of readers, a count, or both: L2, 12 or L2:12."

app = typer.Typer(help="Train, evaluate and sample a scanpath generator.", no_args_is_help=True)
GeneratorFile = Annotated[
    Path, typer.Argument(metavar="GENERATOR", help="A file from `harness scanpath train`.")
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="The random seed.")]


@app.command("train")
def train_generator(
    corpus: Annotated[
        str,
        typer.Argument(metavar="CORPUS", help="A corpus with fixations, or several joined by +."),
    ] = "auto",
    encoder: Annotated[
        str, typer.Option(metavar="NAME", help="The pretrained encoder that embeds the words.")
    ] = "google-bert/bert-base-cased",
    out: Annotated[Path, typer.Option(help="The output file.")] = Path("generator.safetensors"),
    seed: Seed = 0,
    readers: Annotated[str, typer.Option(metavar="SELECTION", help=READERS_HELP)] = "all",
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="SETTING=VALUE", help="Override a setting: generator_layers=2."
        ),
    ] = None,
    data: Data = None,
    offline: Offline = False,
) -> None:
    """Train a generator on fixations. Sweeps reuse it from the cache."""
    from harness.scanpath_api import train_and_save_generator

    trained = train_and_save_generator(
        corpus,
        encoder,
        out,
        seed=seed,
        readers=readers,
        overrides=overrides or (),
        data=data,
        on_epoch=lambda epoch, bits: typer.echo(f"Epoch {epoch}: {bits:.3f} bits"),
    )
    paths = trained.request.paths
    typer.echo(
        f"Saved to {out}: {trained.best_bits:.3f} bits on {paths.corpus}'s development "
        f"texts{_format_readers(paths.readers)}."
    )


@app.command("evaluate")
def print_evaluation(
    generator: GeneratorFile,
    corpus: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The test corpus.", show_default="the training corpus"),
    ] = None,
    readers: Annotated[
        str | None,
        typer.Option(
            metavar="SELECTION",
            help=READERS_HELP,
            show_default="the training readers, or all of another corpus",
        ),
    ] = None,
    as_json: Json = False,
    data: Data = None,
    offline: Offline = False,
) -> None:
    """Score a generator on held-out texts. The jump histogram and readers are the references."""
    from harness.scanpath_api import evaluate_generator

    scores, paths, path_count = evaluate_generator(generator, corpus, data, readers)
    if as_json:
        typer.echo(json.dumps(json.loads(scores.to_json(orient="index")), indent=2))
        return
    selection = _format_readers(paths.readers)
    typer.echo(f"{path_count:,} paths on the test texts of {paths.corpus}{selection}")
    typer.echo(scores.to_string(float_format="{:.3f}".format, na_rep=""))
    typer.echo("nld is the distance from a reader's path: for readers, from another's.")


@app.command("sample")
def print_samples(
    generator: GeneratorFile,
    text: Annotated[
        str, typer.Argument(metavar="TEXT", help="Any text. Sentences are sampled separately.")
    ],
    count: Annotated[
        int, typer.Option(min=1, max=MAX_PATH_COUNT, metavar="N", help="The number of scanpaths.")
    ] = 3,
    seed: Seed = 0,
    picture: Annotated[Path, typer.Option(help="The plot's file: .png, .pdf or .svg.")] = Path(
        "scanpath.png"
    ),
    data: Data = None,
    offline: Offline = False,
) -> None:
    """Print simulated scanpaths for a text, and plot them."""
    from harness.scanpath_api import sample_scanpaths

    words = text.split()
    for scanpath in sample_scanpaths(
        generator, words, count=count, seed=seed, picture=picture, data=data, warn=typer.echo
    ):
        typer.echo(" ".join(f"{position}:{words[position - 1]}" for position in scanpath))
    typer.echo(f"These paths are simulated. Picture: {picture}")


def _format_readers(readers: str) -> str:
    return "" if readers == "all" else f" (readers: {readers})"
