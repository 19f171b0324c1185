"""Completion, in the shells themselves."""

import os
import pty
import re
import select
import shutil
import subprocess
from pathlib import Path

import pytest
from driver import zooparity

# What is typed after `zooparity`, and the words that the line has after Tab.
CASES = {
    "doc": ["doctor"],
    "runs ca": ["runs", "cancel"],
    "compare --until-f": ["compare", "--until-fail"],
    "compare --stress --mode inf": ["compare", "--stress", "--mode", "inference"],
    "compare --mode=inf": ["compare", "--mode=inference"],
    "compare --model densenet12": ["compare", "--model", "densenet121"],
    "compare --model own": ["compare", "--model", "own net.onnx"],
    "compare --data=pho": ["compare", "--data=photos.rec"],
    "compare --seed pho": ["compare", "--seed", "pho"],
    "compare --backend ref": ["compare", "--backend", "reference"],
    "compare --backend onednn:lay": ["compare", "--backend", "onednn:layout="],
    "sweep --backend cudnn:fuse=on,math=t": ["sweep", "--backend", "cudnn:fuse=on,math=tf32"],
    "compare --backend trace:pho": ["compare", "--backend", "trace:photos.rec"],
    "compare --data 'a --mode' --jun": ["compare", "--data", "a --mode", "--junit"],
    "runs list --gate tol": ["runs", "list", "--gate", "tolerated"],
    "render pho": ["render", "photos.rec"],
    "completion z": ["completion", "zsh"],
}
SHELLS = {
    "bash": (["--norc", "-i"], 'eval "$(zooparity completion bash)"'),
    "zsh": (["-f", "-i"], 'autoload compinit; compinit -Du; eval "$(zooparity completion zsh)"'),
    "fish": (["--no-config", "-i"], "zooparity completion fish | source"),
}


class Terminal:
    def __init__(self, command):
        self.ours, theirs = pty.openpty()
        env = {**os.environ, "HOME": os.getcwd(), "TERM": "vt100", "EDITOR": "", "VISUAL": ""}
        self.shell = subprocess.Popen(
            ["setsid", "--ctty", *command], stdin=theirs, stdout=theirs, stderr=theirs, env=env
        )
        os.close(theirs)

    def enter(self, keys):
        """Types the keys, and returns the words that the line then has."""
        self.type(f"{keys}\x01printf '<%s>' begin \x05 end\r")
        return re.findall(r"<(.*?)>", self.await_text(r"<begin>(.*)<end>"))

    def type(self, keys):
        os.write(self.ours, keys.encode())

    def await_text(self, pattern):
        seen = ""
        while not (found := re.search(pattern, seen)):
            assert select.select([self.ours], [], [], 60)[0], seen
            seen += os.read(self.ours, 4096).decode(errors="replace")
        return found[1]


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    Path("photos.rec").touch()
    Path("own net.onnx").touch()
    flags, setup = SHELLS[shell]
    terminal = Terminal([shell, *flags])
    try:
        # Keys that arrive before the prompt would be edited by the terminal, and not by the shell.
        prompt = "function fish_prompt; echo re''ady; end" if shell == "fish" else "PS1=re''ady"
        terminal.type(f"{setup}; {prompt}\r")
        terminal.await_text("(ready)")
        assert {typed: terminal.enter(f"zooparity {typed}\t")[1:] for typed in CASES} == CASES
    finally:
        terminal.shell.kill()
        terminal.shell.wait()
        os.close(terminal.ours)


def offered(line):
    listing = zooparity("completion", "--line", f"zooparity {line}").stdout
    return {entry.split("\t")[0] for entry in listing.splitlines()}


def test_it_offers_each_command_and_flag_of_the_help():
    pending = [[]]
    while pending:
        command = pending.pop()
        text = zooparity(*command, "--help").stdout
        flags = set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", text, re.MULTILINE))
        assert offered(" ".join([*command, "--"])) == flags, command
        section = text.partition("Subcommands:\n")[2].partition("\n\n")[0]
        if subcommands := set(re.findall(r"^  (\w+)", section, re.MULTILINE)):
            assert offered(" ".join([*command, ""])) == subcommands
            pending += [[*command, name] for name in subcommands]
        assert command or "compare" in subcommands


@pytest.mark.parametrize("arguments", [[], ["csh"]])
def test_it_needs_a_known_shell(arguments):
    done = zooparity("completion", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert "zsh" in done.stderr
