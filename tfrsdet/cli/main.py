"""The ``tfrsdet`` command."""

import argparse
import importlib
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from absl import logging as absl_logging
from absl.flags import argparse_flags

import tfrsdet
from data_tools.errors import INTERRUPTED, InputError
from data_tools.files.urls import hide_secrets, is_url

COMMANDS = (
    *("predict", "inspect", "convert", "train", "evaluate", "export", "merge", "demo"),
    *("anchors", "features", "stress", "ablate", "ensemble"),
)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()


@contextmanager
def _messages_on_stderr() -> Iterator[None]:
    """Shows our own log. It bypasses the root logger, whose handlers TensorFlow and OpenVINO rearrange on import."""
    logger = logging.getLogger("tfrsdet")
    handler: logging.Handler = absl_logging.PythonHandler(formatter=_Formatter())
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


def build_parser() -> argparse.ArgumentParser:
    """The parser of all commands. A command's module gives its help (the docstring), arguments and ``run``."""
    parser = argparse_flags.ArgumentParser(
        prog="tfrsdet", description="Oriented bounding boxes for objects in aerial and satellite images."
    )
    parser.add_argument("--version", action="version", version=f"tfrsdet {tfrsdet.__version__}")
    commands = parser.add_subparsers(
        title="commands", metavar="COMMAND", required=True, parser_class=argparse.ArgumentParser
    )
    for name in COMMANDS:
        module = importlib.import_module(f"tfrsdet.cli.{name}")
        summary, _, example = (module.__doc__ or "").partition("\n\n")
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=example,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run, parser=parser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status. Bad input gets a message, not a traceback."""
    shown = hide_secrets if any(map(is_url, sys.argv if argv is None else argv)) else str
    try:
        arguments, unknown = (parser := build_parser()).parse_known_args(argv)
        if unknown:
            parser.error(shown(f"unrecognized arguments: {' '.join(unknown)}"))
        with _messages_on_stderr():
            arguments.run(arguments)
    except InputError as error:
        print(shown(f"error: {error}"), file=sys.stderr)
        return 1
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        print(shown(f"error: {cause}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0
