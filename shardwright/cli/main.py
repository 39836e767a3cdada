"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

import gc
import json
import os
import signal
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

import click

import shardwright
from shardwright.schemas.errors import ConfigError, DataError, ShardwrightError, printable, quote

_BEAM_ARGS, _DEBUG = "shardwright.beam_args", "shardwright.debug"
_INTERRUPTED = 130


class _Command(click.Command):
    """Catches errors once, for every command."""

    takes_beam_args = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params.append(_debug_option())

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if self.takes_beam_args and "--" in args:
            args, ctx.meta[_BEAM_ARGS] = args[: args.index("--")], args[args.index("--") + 1 :]
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return super().collect_usage_pieces(ctx) + ["[-- BEAM OPTIONS]"] * self.takes_beam_args

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, BrokenPipeError):
            raise
        except ShardwrightError as error:
            _fail(ctx, str(error), error.exit_status)
        except KeyboardInterrupt:
            _fail(ctx, "stopped", _INTERRUPTED)
        except Exception as error:
            cause = printable(f"{type(error).__name__}: {str(error).strip()[:500]}")
            _fail(ctx, f"unexpected {cause}. Run again with --debug for the traceback", 1)


class _BuildCommand(_Command):
    takes_beam_args = True


def _fail(ctx: click.Context, message: str, status: int) -> NoReturn:
    if ctx.meta.get(_DEBUG):
        import traceback

        traceback.print_exc()
    click.echo(f"error: {message}", err=True)
    if ctx.params.get("as_json"):
        click.echo(json.dumps({"status": "failed", "error": message}))
    ctx.exit(status)


def _debug_option() -> click.Option:
    def remember(ctx: click.Context, _option: click.Parameter, value: bool) -> None:
        ctx.meta[_DEBUG] = value or ctx.meta.get(_DEBUG)

    help_ = "Show the traceback of an error."
    return click.Option(["--debug"], is_flag=True, expose_value=False, callback=remember, help=help_)


def _options(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


_config_options = _options(
    click.option("--set", "sets", multiple=True, metavar="KEY.PATH=VALUE", help="Override a config key."),
    click.option("--var", "vars_", multiple=True, metavar="NAME=VALUE", help="Give ${NAME} a value."),
)
_json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
_build_options = _options(
    _config_options,
    click.option(
        "--workers", type=click.IntRange(1), metavar="N", help="Local workers. Default: one for each core."
    ),
    click.option("--force", is_flag=True, help="Build even if the dataset is up to date."),
    _json_option,
)


@click.group(params=[_debug_option()], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(shardwright.__version__, prog_name="shardwright")
def cli() -> None:
    """Build sharded TFRecord datasets from tables and sparse interaction logs, and look inside them.

    Exit status: 0 done or up to date, 2 usage or config, 3 data, 4 storage, 1 anything else.
    """


@cli.command(cls=_BuildCommand)
@click.argument("config")
@_build_options
def build(config: str, **options: Any) -> None:
    """Build the dataset that a config file describes."""
    _build(config, **options)


@cli.command(cls=_BuildCommand)
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("-o", "--output", required=True, metavar="OUTPUT", help="The dataset's folder.")
@_build_options
def convert(inputs: tuple[str, ...], output: str, **options: Any) -> None:
    """Build from files, folders or globs, with everything inferred."""
    _build({"source": {"path": list(inputs)}, "output": {"path": output}}, **options)


@cli.command(cls=_Command)
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@_config_options
def init(inputs: tuple[str, ...], sets: tuple[str, ...], vars_: tuple[str, ...]) -> None:
    """Print a commented config, inferred from a sample of the data."""
    from shardwright.cli import template
    from shardwright.pipelines.check import try_sample

    output = template.default_output(inputs[0])
    trial = try_sample(_load({"source": {"path": list(inputs)}, "output": {"path": output}}, sets, vars_))
    for note in trial.notes:
        click.echo(f"note: {note}", err=True)
    click.echo(template.config_text(trial, inputs), nl=False)


@cli.command(cls=_Command)
@click.argument("config")
@_config_options
@_json_option
def check(config: str, sets: tuple[str, ...], vars_: tuple[str, ...], as_json: bool) -> None:
    """Validate a config and try it on a sample. Writes nothing."""
    loaded = _load(config, sets, vars_)

    from shardwright.cli import summary
    from shardwright.pipelines.check import try_sample
    from shardwright.pipelines.folder import check_output, published_manifest

    check_output(loaded.output.path)
    published_manifest(loaded.output.path)
    trial = try_sample(loaded)
    for note in trial.notes:
        click.echo(f"note: {note}", err=True)
    click.echo(json.dumps(summary.trial_object(trial)) if as_json else summary.trial_text(trial))


@cli.command(cls=_Command)
@click.argument("dataset")
@_json_option
def inspect(dataset: str, as_json: bool) -> None:
    """Show a dataset's splits, shards, types, missing shares and ranges."""
    from shardwright.cli.inspection import inspection_text
    from shardwright.schemas.locations import absolute
    from shardwright.storage.datasets import find_dataset

    if published := find_dataset(absolute(dataset, os.getcwd())):
        found = json.loads(published.manifest.to_json())
    else:
        from shardwright.cli.look import foreign_object

        found = foreign_object(shardwright.open_dataset(dataset))
    click.echo(json.dumps(found) if as_json else inspection_text(found))


@cli.command(cls=_Command)
@click.argument("dataset")
@click.option("--split", metavar="NAME", help="The split to read. Default: the first.")
@click.option("-n", "count", type=click.IntRange(0), default=10, show_default=True, help="The rows to print.")
def head(dataset: str, split: str | None, count: int) -> None:
    """Print the first rows, decoded, as JSON Lines."""
    from shardwright.cli.look import head_lines

    for line in head_lines(_splits(dataset, split)[0], count):
        click.echo(line)


@cli.command(cls=_Command)
@click.argument("dataset")
def verify(dataset: str) -> None:
    """Read every record, and check it against the manifest."""
    from shardwright.cli.summary import counted
    from shardwright.reading.verify import verify as verify_files

    opened, results = shardwright.open_dataset(dataset), []
    for result in verify_files(opened):
        results.append(result)
        if result.problem:
            click.echo(result.problem, err=True)
    if damaged := sum(bool(result.problem) for result in results):
        raise DataError(f"{counted(damaged, 'file')} failed the check")
    checked = "checksums, counts, indexes, types and shapes" if opened.manifest else "frames and checksums"
    records = counted(sum(result.records for result in results), "record")
    click.echo(f"OK: {records} in {counted(len(results), 'file')}. Checked their {checked}.")


@cli.command(cls=_Command)
@click.argument("dataset")
@click.option("--split", metavar="NAME", help="The split to list. Default: all.")
def files(dataset: str, split: str | None) -> None:
    """Print the shards' paths or URLs, one a line."""
    for location in (location for each in _splits(dataset, split) for location in each.files):
        click.echo(printable(location))


def _splits(dataset: str, name: str | None) -> list[Any]:
    opened = shardwright.open_dataset(dataset)
    try:
        return [opened[name]] if name else list(opened.values())
    except KeyError as error:
        raise ConfigError(error.args[0]) from None


def _load(config: Any, sets: tuple[str, ...], vars_: tuple[str, ...]) -> Any:
    from shardwright.schemas.config_file import load_config, parse_override

    variables = {}
    for assignment in vars_:
        name, equals, variables[name] = assignment.partition("=")
        if not equals:
            raise ConfigError(f"--var takes NAME=VALUE, got {quote(assignment)}")
    return load_config(config, [parse_override(text) for text in sets], variables)


def _build(
    config: Any,
    sets: tuple[str, ...],
    vars_: tuple[str, ...],
    workers: int | None,
    force: bool,
    as_json: bool,
) -> None:
    started = time.monotonic()
    loaded = _load(config, sets, vars_)

    from shardwright.cli import summary
    from shardwright.cli.progress import reporter_for
    from shardwright.pipelines.build import build_config

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A scheduler's stop cleans up as Ctrl-C does.
    with reporter_for(sys.stderr) as reporter:
        result = build_config(
            loaded, workers, force, click.get_current_context().meta.get(_BEAM_ARGS, ()), reporter
        )
    seconds = time.monotonic() - started
    click.echo(
        json.dumps(summary.build_object(result, seconds)) if as_json else summary.build_text(result, seconds)
    )


def main() -> None:
    # Importing Beam makes a million objects. Collecting among them, then and at exit, would cost a second.
    gc.set_threshold(200_000)
    try:
        cli(prog_name="shardwright")
    finally:
        gc.freeze()
