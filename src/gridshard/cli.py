"""The `gridshard` command. Each subcommand imports what it needs, so that the others start quickly."""

import argparse
import json
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import gridshard
from gridshard.errors import GridshardError, GridshardWarning


def main(arguments: Sequence[str] | None = None) -> int:
    parser = make_parser()
    given, rest = parser.parse_known_args(
        _config_first(list(sys.argv[1:] if arguments is None else arguments))
    )
    if rest and given.command not in ("run", "export-stats"):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", GridshardWarning)
        warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
        try:
            return _dispatch(given, rest)
        except GridshardError as error:
            print(f"Error: {error}", file=sys.stderr)
        except OSError as error:
            print(f"Error: {error.filename or given.command}: {error.strerror}.", file=sys.stderr)
        except KeyboardInterrupt:
            return 130
    return 1


def _config_first(arguments: list[str]) -> list[str]:
    """In `run --cores 2 my.yaml`, the parser would take the 2 for the config."""
    configs = [each for each in arguments if each.endswith((".yaml", ".yml"))]
    if arguments[:1] == ["run"] and configs and arguments[1].startswith("-"):
        arguments.insert(1, arguments.pop(arguments.index(configs[0])))
    return arguments


def _dispatch(given: argparse.Namespace, rest: list[str]) -> int:
    if given.command == "run":
        from gridshard.commands.run import run

        return run(given.config, rest)
    if given.command == "export-stats":
        from gridshard.commands.export import export_stats

        return export_stats(given.config, given.folder, given.source, given.weights, given.time_mean, rest)
    if given.command == "inspect":
        from gridshard.commands.inspect import inspect

        return inspect(given.files)
    if given.command == "init":
        from gridshard.commands.init import init

        return init(given.files, given.output, given.force)
    if given.command == "info":
        from gridshard.commands.info import info

        return info(given.path, given.tensorflow)
    if given.command == "verify":
        from gridshard.commands.verify import verify

        return verify(given.path)
    if given.command == "clean":
        from gridshard.commands.clean import clean

        return clean(given.path, given.dry_run)
    if given.command == "profile":
        from gridshard.commands.profile import copy_profile

        return copy_profile(given.name)
    from gridshard.config.reference import reference
    from gridshard.config.root import Config

    print(reference().rstrip() if given.markdown else json.dumps(Config.model_json_schema(), indent=1))
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gridshard", description=gridshard.__doc__)
    parser.add_argument("--version", action="version", version=f"gridshard {gridshard.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, more: str = "") -> argparse.ArgumentParser:
        description = f"{purpose[0].upper()}{purpose[1:]}. {more}"
        return commands.add_parser(name, help=purpose, description=description, allow_abbrev=False)

    files_help = "paths, folders or quoted globs"
    inspect = command("inspect", "show what gridshard sees in some files")
    inspect.add_argument("files", nargs="+", metavar="FILE", help=files_help)

    init = command("init", "write a short config for some files")
    init.add_argument("files", nargs="+", metavar="FILE", help=files_help)
    init.add_argument(
        "-o", "--output", default="gridshard.yaml", help="default: %(default)s; - only prints it"
    )
    init.add_argument("--force", action="store_true", help="replace a config that exists")

    run = command(
        "run",
        "build what a config describes",
        "Options after CONFIG go to Snakemake, such as --cores 4, --dry-run, "
        "--profile slurm or the target `probe`. --verbose shows its output.",
    )
    run.add_argument("config", type=Path, metavar="CONFIG")

    info = command("info", "summarize finished datasets")
    verify = command(
        "verify",
        "check every checksum and count",
        "What is damaged is set aside, and the next run rebuilds just that.",
    )
    clean = command("clean", "free the space of intermediates", "Finished datasets are not rebuilt.")
    for each in info, verify, clean:
        each.add_argument(
            "path",
            type=Path,
            nargs="?",
            metavar="PATH",
            help="a config, its output folder or a dataset; default: results",
        )
    info.add_argument("--tensorflow", action="store_true", help="print a reader that needs only TensorFlow")
    clean.add_argument("-n", "--dry-run", action="store_true", help="only say how much")

    profile = command("profile", "copy a cluster profile here, to set your account and partitions in it")
    profile.add_argument("name", metavar="NAME", help="slurm or slurm-gpu")

    export = command(
        "export-stats",
        "write a source's statistics as .npy files for FourCastNet and makani",
        "They are measured first if need be. Other options go to Snakemake.",
    )
    export.add_argument("config", type=Path, metavar="CONFIG")
    export.add_argument(
        "folder", type=Path, nargs="?", default=Path("stats"), metavar="FOLDER", help="default: stats"
    )
    export.add_argument("--source", help="may be left out where there is only one")
    export.add_argument("--weights", choices=["none", "area"], default="none", help="makani uses area")
    export.add_argument("--time-mean", action="store_true", help="also write time_means.npy")

    schema = command("schema", "print the config's JSON schema")
    schema.add_argument("--markdown", action="store_true", help="print the reference instead")
    return parser
