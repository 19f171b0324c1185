"""python -m zooparity.torch train.py: audits chosen steps of an unedited script."""

from __future__ import annotations

import argparse
import sys
from importlib.util import find_spec
from pathlib import Path

from zooparity._errors import BadRequestError, Error, reading
from zooparity._text import printable
from zooparity.torch._live.options import Options, labels_of
from zooparity.torch._live.samples import Samples
from zooparity.torch._live.script import BAD_INPUT, ENDLESS, NO_VERDICT, ScriptAudit
from zooparity.torch._scratch import scratch_folder

_MOST_STEPS = 10_000
_LONGEST_INTERVAL = 10**9


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m zooparity.torch",
        description="Runs a script, and audits every operator of the chosen steps. A step ends "
        "when an optimiser's step() returns, or without one at the next call of the model.",
        epilog="Exit codes: 0 pass, 1 a fault was found, 2 bad input, 3 no verdict.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--skip", type=int, default=0, metavar="N", help="steps to run first, unrecorded [0]")
    add("--steps", type=int, metavar="N", help="steps to audit [1; with --every, no limit]")
    add("--every", type=int, metavar="N", help="audit one step in N, until one of them fails")
    add("--stop", action="store_true", help="end the script after the last audited step")
    add("--json", metavar="FILE", help="write the report there; - is standard output")
    add("--html", metavar="FILE", help="write the report's page there")
    add("--reproducers", metavar="DIR", help="write a script for each wrong operator there")
    add("--record", metavar="DIR", help="keep the trace there")
    add("--unchecked", action="append", metavar="GLOB", help="let such an operator or module pass")
    add("--server", metavar="HOST:PORT", help="also send the recording to this server")
    add("--name", help="the run's name there [the script's]")
    add("--label", action="append", metavar="KEY=VALUE", help="a label of the run")
    add("--suite", metavar="NAME", help="follow the run as a case of this suite")
    add("-m", dest="is_module", action="store_true", help="the script is the name of a module")
    add("command", nargs=argparse.REMAINDER, metavar="SCRIPT [ARGUMENT ...]")
    return parser


def _chosen_steps(flags: argparse.Namespace) -> range:
    if flags.skip < 0:
        raise BadRequestError(f"--skip must be 0 or more, not {flags.skip}")
    if flags.steps is not None and not 1 <= flags.steps <= _MOST_STEPS:
        raise BadRequestError(f"--steps must be from 1 to {_MOST_STEPS}, not {flags.steps}")
    if flags.every is None:
        return range(flags.skip, flags.skip + (flags.steps or 1))
    if not 1 <= flags.every <= _LONGEST_INTERVAL:
        raise BadRequestError(f"--every must be from 1 to {_LONGEST_INTERVAL}, not {flags.every}")
    end = flags.skip + flags.steps * flags.every if flags.steps else ENDLESS
    return range(flags.skip, end, flags.every)


def _options_of(flags: argparse.Namespace) -> Options:
    script = flags.command[0]
    if not flags.is_module:
        with reading(script):
            Path(script).open("rb").close()
        for output in (flags.json, flags.html):
            if output and Path(output).exists() and Path(output).samefile(script):
                raise BadRequestError(f"a report would overwrite the script {script}")
    elif not script or find_spec(script.partition(".")[0]) is None:
        raise BadRequestError(f"there is no module {script!r}")
    return Options(
        name=flags.name or (script if flags.is_module else Path(script).stem),
        unchecked=flags.unchecked or (),
        server=flags.server,
        labels=labels_of(flags.label or ()),
        suite=flags.suite,
        json=flags.json,
        html=flags.html,
        record=flags.record,
        reproducers=flags.reproducers,
    ).prepared()


def main() -> int:
    flags = (parser := _parser()).parse_args()
    if flags.command[:1] == ["--"]:
        del flags.command[0]
    if not flags.command:
        parser.error("name the script to run")
    try:
        chosen, options = _chosen_steps(flags), _options_of(flags)
        samples = None if flags.every is None else Samples(options)
        with scratch_folder() as scratch:
            audit = ScriptAudit(
                flags.command, flags.is_module, chosen, flags.stop, options, scratch, samples
            )
            return audit.run()
    except Error as error:
        print(f"zooparity: {printable(str(error))}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, BadRequestError) else NO_VERDICT


if __name__ == "__main__":
    sys.exit(main())
