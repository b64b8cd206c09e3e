"""`demo`, `study` and `report`: the commands that sum up a whole grid."""

from __future__ import annotations

import argparse
import shlex

import pipequant as pq
from pipequant.cli.options import Commands, add_options, add_table, command, keywords, table_options
from pipequant.cli.output import emit, page, titled, with_interval, wrapped


def register(commands: Commands) -> None:
    demo = command(commands, "demo", "run a small example, from a folder of images to a report", _demo)
    text = "the folder to write to (default: pipequant-demo)"
    demo.add_argument("-o", "--out", default="pipequant-demo", metavar="DIR", help=text)
    add_options(demo, "jobs", force="run the grid again, even if its table exists")

    summary = "repeat the study of the paper that defined error contribution, on the shipped tables"
    study = command(commands, "study", summary, _study)
    study.add_argument("tables", metavar="TABLE", nargs="*", help="other full tables of the `paper` pipeline")
    text = "how often to repeat the paper's experiment of 5 searches (default: 10)"
    study.add_argument("--repeats", type=int, default=10, metavar="N", help=text)
    add_options(study, "seed", "jobs", "format")

    parser = command(commands, "report", "write the findings and figures as one HTML file", _report)
    add_table(parser)
    add = parser.add_argument
    add("data", metavar="DATA", nargs="?", help="the data, for learning curves and mistakes")
    add("-o", "--out", default="report.html", metavar="FILE", help="default: report.html")
    add("--pipeline", help="with DATA: the pipeline's file, if it uses your own code")
    add("--title", help="the page's heading (default: the dataset's name)")
    add(
        "--searcher",
        action="append",
        metavar="NAME",
        help="a searcher to compare (repeatable; default: random)",
    )
    add_options(
        parser,
        "where",
        "target_error",
        "seed",
        "jobs",
        runs="runs of each searcher; 0 skips them (default: 5)",
        force="replace FILE even if it is not a report",
        by="the column of the examples to slice by (default: up to three that have few values)",
        path="the path to open with, and to replay searches on",
    )


def _report(args: argparse.Namespace) -> None:
    options = keywords(args, "where", "path", "by", "pipeline", "runs", "target_error", "seed", "jobs")
    options |= keywords(args, "out", "force", "title") | table_options(args)
    print(pq.report(args.table, args.data, searchers=args.searcher or ["random"], **options))


def _demo(args: argparse.Namespace) -> None:
    from pipequant.analysis import wording
    from pipequant.analysis.summary import summary
    from pipequant.cli.figures_text import opening

    made = pq.demo(args.out, jobs=args.jobs, force=args.force)
    table, images = (shlex.quote(str(path)) for path in (made.table.stored.name, made.images))
    searched = wording.ranking_sentences(pq.ec(made.runs))
    print(
        page(
            opening(summary(made.table)),
            wrapped(*wording.propagation_sentences(pq.propagation(made.table, level="step"))),
            wrapped("What matters, from searches that see only part of the grid:", *searched),
            f"Open {made.report} in a browser. Then try:\n"
            f"  pipequant ec {table}\n  pipequant diagnose {table} {images}",
        )
    )


def _study(args: argparse.Namespace) -> None:
    import polars as pl

    found, blocks = pq.study(args.tables or None, repeats=args.repeats, seed=args.seed, jobs=args.jobs), []
    for (claim, statement), verdicts in found.verdicts.group_by("claim", "statement", maintain_order=True):
        measures = found.measures.filter(claim=claim)
        texts = with_interval(measures.rename({"low": "value_low", "high": "value_high"}), "value")
        rows = measures.select("measure", "dataset", text=texts.fill_null("none"))
        rows.extend(verdicts.select(measure=pl.lit("verdict"), dataset="dataset", text="verdict"))
        blocks.append(titled(f"{claim}. {statement}", rows.pivot("dataset", index="measure", values="text")))
    legend = "Brackets hold 95% intervals. A verdict is clear if they keep the compared figures apart."
    emit(found.measures, args.format, lambda: page(*blocks, legend))
