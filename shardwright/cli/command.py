"""What all commands share: errors become one line and an exit status."""

import json
from typing import Any, NoReturn

import click

from shardwright.cli import log
from shardwright.schemas.errors import ShardwrightError, printable
from shardwright.schemas.locations import without_secrets

BEAM_ARGS, _DEBUG = "shardwright.beam_args", "shardwright.debug"
_INTERRUPTED = 130


class Command(click.Command):
    """Catches errors once, for every command."""

    takes_beam_args = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params.append(debug_option())

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if self.takes_beam_args and "--" in args:
            args, ctx.meta[BEAM_ARGS] = args[: args.index("--")], args[args.index("--") + 1 :]
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:  # It may repeat an argument.
            raise click.UsageError(without_secrets(error.format_message()), ctx) from None

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return super().collect_usage_pieces(ctx) + ["[-- BEAM OPTIONS]"] * self.takes_beam_args

    def invoke(self, ctx: click.Context) -> Any:
        log.set_up(ctx.params.pop("log_format", "text"), bool(ctx.meta.get(_DEBUG)))
        try:
            return super().invoke(ctx)
        except (click.ClickException, BrokenPipeError):
            raise
        except ShardwrightError as error:
            _fail(ctx, str(error), error.exit_status)
        except KeyboardInterrupt:
            _fail(ctx, "stopped", _INTERRUPTED)
        except Exception as error:
            cause = printable(f"{type(error).__name__}: {without_secrets(str(error)).strip()[:500]}")
            _fail(ctx, f"unexpected {cause}. Run again with --debug for the traceback", 1)


class BuildCommand(Command):
    takes_beam_args = True


def _fail(ctx: click.Context, message: str, status: int) -> NoReturn:
    if ctx.meta.get(_DEBUG):
        import traceback

        log.write("traceback", without_secrets(traceback.format_exc()).rstrip())
    log.write("error", message, exit_status=status)
    if ctx.params.get("as_json"):
        click.echo(json.dumps({"status": "failed", "error": message}))
    ctx.exit(status)


def debug_option() -> click.Option:
    def remember(ctx: click.Context, _option: click.Parameter, value: bool) -> None:
        ctx.meta[_DEBUG] = value or ctx.meta.get(_DEBUG)

    help_ = "Show the traceback of an error."
    return click.Option(["--debug"], is_flag=True, expose_value=False, callback=remember, help=help_)
