"""The `gridshard` command. Each subcommand imports what it needs, so that the others start quickly."""

import argparse
import os
import pkgutil
import select
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import gridshard
from gridshard.errors import NO_ROOM, GridshardError, GridshardWarning, is_disk_full
from gridshard.remote.urls import check_local


def main(arguments: Sequence[str] | None = None) -> int:
    parser = make_parser()
    given, rest = parser.parse_known_args(
        _config_first(list(sys.argv[1:] if arguments is None else arguments))
    )
    keywords = vars(given)
    name, function = keywords.pop("command"), keywords.pop("function")
    if "options" in keywords:
        keywords["options"] = rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", GridshardWarning)
        warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
        try:
            for path in (value for value in keywords.values() if isinstance(value, Path)):
                check_local(path, f"`gridshard {name}` takes local paths, and not URLs. Download it first.")
            status = pkgutil.resolve_name(function)(**keywords)
            print(end="", flush=True)  # so that a failure to write is handled here
            return status
        except GridshardError as error:
            print(f"Error: {error}", file=sys.stderr)
        except OSError as error:
            if isinstance(error, BrokenPipeError) and _nobody_reads_the_output():
                os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would complain as it exits
                return 141  # as for any other program that SIGPIPE ends
            reason = NO_ROOM if is_disk_full(error) else f"{error.filename or name}: {error.strerror}."
            print(f"Error: {reason}", file=sys.stderr)
        except KeyboardInterrupt:
            return 130
    return 1


def _nobody_reads_the_output() -> bool:
    """After `gridshard inspect FILE | head`, that is no error."""
    output = select.poll()
    output.register(1, select.POLLERR)
    return bool(output.poll(0))


def _config_first(arguments: list[str]) -> list[str]:
    """In `run --cores 2 my.yaml`, the parser would take the 2 for the config."""
    configs = [argument for argument in arguments if argument.endswith((".yaml", ".yml"))]
    if arguments[:1] == ["run"] and configs and arguments[1].startswith("-"):
        arguments.insert(1, arguments.pop(arguments.index(configs[0])))
    return arguments


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gridshard", description=gridshard.__doc__)
    parser.add_argument("--version", action="version", version=f"gridshard {gridshard.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, function: str, purpose: str, more: str = "") -> argparse.ArgumentParser:
        """`function`, in gridshard.commands, gets the parsed arguments by their names."""
        description = f"{purpose[0].upper()}{purpose[1:]}. {more}"
        subparser = commands.add_parser(name, help=purpose, description=description, allow_abbrev=False)
        subparser.set_defaults(function=f"gridshard.commands.{function}")
        return subparser

    files_help = "paths, folders, URLs, or globs in quotes"
    inspect = command(
        "inspect",
        "inspect:inspect",
        "show what gridshard sees in some files",
        "It lists the variables with their units, levels and ranges, the grid, the period, gaps, chunking, "
        "and anything suspicious. It reads up to 256 MB of values, spread over the period.",
    )
    inspect.add_argument("files", nargs="+", metavar="FILE", help=files_help)

    init = command(
        "init",
        "init:init",
        "write a short config for some files",
        "It sets the `fill_values` and `missing` that each variable needs. It reads the same values as "
        "`inspect`, so a missing value elsewhere in a large archive is found only by the run.",
    )
    init.add_argument("files", nargs="+", metavar="FILE", help=files_help)
    init.add_argument(
        "-o",
        "--output",
        default="gridshard.yaml",
        help="the config to write, or - to only print it; default: %(default)s",
    )
    init.add_argument("--force", action="store_true", help="replace the config if it exists")

    audit = command(
        "audit",
        "audit:audit",
        "look for damaged steps in some files",
        "The exit status is 0 if nothing is found, 3 if there are findings, and 1 if a file cannot be read.",
    )
    audit.add_argument("files", nargs="+", metavar="FILE", help=files_help)
    audit.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("audit.html"),
        help="the page of pictures to write; default: %(default)s",
    )
    audit.add_argument("--json", action="store_true", dest="as_json", help="print the findings as JSON")

    for subparser in inspect, init, audit:
        subparser.add_argument(
            "--storage-option",
            action="append",
            default=[],
            dest="storage_options",
            metavar="KEY=VALUE",
            help="for URLs: an option for fsspec, such as anon=true; may be repeated",
        )

    run = command(
        "run",
        "run:run",
        "build what a config describes",
        "It uses all cores, and redoes only what has changed. Anything after CONFIG goes to Snakemake: "
        "options such as `--dry-run`, `--cores 4`, `--profile slurm` or `--config seed=1`, and targets such "
        "as `results/datasets/NAME/manifest.json` or `probe`. `--verbose` shows Snakemake's own output.",
    )
    run.add_argument("config", type=Path, metavar="CONFIG", help="the config's YAML file")

    info = command("info", "info:info", "summarize finished datasets")
    verify = command(
        "verify",
        "verify:verify",
        "check every checksum and count",
        "It names what is damaged, unfinished or left over. The next run rebuilds just the damaged files. "
        "PATH may also be the folder of one export, one set of scores or one source.",
    )
    clean = command(
        "clean",
        "clean:clean",
        "delete intermediate files to free disk space",
        "Finished datasets stay as they are.",
    )
    for subparser in info, verify, clean:
        subparser.add_argument(
            "path",
            type=Path,
            nargs="?",
            metavar="PATH",
            help="a config, its output folder or a dataset; default: results",
        )
    info.add_argument("--tensorflow", action="store_true", help="print a reader that needs only TensorFlow")
    clean.add_argument("-n", "--dry-run", action="store_true", help="only say how much it would free")

    pack = command(
        "pack",
        "pack:pack",
        "copy a dataset into a folder that needs nothing beside it",
        "Every file is checked as it is copied. The folder appears whole or not at all.",
    )
    pack.add_argument(
        "dataset", type=Path, metavar="DATASET", help="the dataset's folder, such as results/datasets/NAME"
    )
    pack.add_argument(
        "folder", type=Path, metavar="FOLDER", help="where to put the copy: a new or an empty folder"
    )

    profile = command(
        "profile",
        "profile:copy_profile",
        "copy a cluster profile into this folder, so that you can set your account in it",
    )
    profile.add_argument("name", metavar="NAME", help="slurm or slurm-gpu")

    command(
        "examples",
        "examples:copy_examples",
        "copy the manual's examples into ./examples",
        "Each has a config, and most have a script that writes synthetic input. No file is overwritten.",
    )

    export = command(
        "export-stats",
        "export:export_stats",
        "write a source's statistics as .npy files for FourCastNet and makani",
        "They are measured first if need be. Other options go to Snakemake.",
    )
    export.add_argument("config", type=Path, metavar="CONFIG", help="the config's YAML file")
    export.add_argument(
        "folder",
        type=Path,
        nargs="?",
        default=Path("stats"),
        metavar="FOLDER",
        help="where to write them; default: stats",
    )
    export.add_argument("--source", help="the source, if the config has several")
    export.add_argument(
        "--weights",
        choices=["none", "area"],
        default="none",
        help="weight cells by area, as makani expects; default: none",
    )
    export.add_argument("--time-mean", action="store_true", help="also write time_means.npy")

    for subparser in run, export:
        subparser.set_defaults(options=[])  # those that this parser does not know, for Snakemake

    schema = command("schema", "schema:schema", "print the config's JSON schema, for editors")
    schema.add_argument("--markdown", action="store_true", help="print the config reference instead")
    return parser
