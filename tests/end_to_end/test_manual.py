"""The manual's links resolve, its commands have the flags that it shows, and its examples run.

docs/internals/development.md says how to mark a code block as an example to run.
"""

import functools
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from driver import zooparity
from markdown_it import MarkdownIt

CHECKOUT = Path(__file__).resolve().parents[2]
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]
SHOWN_ADDRESS = "127.0.0.1:7460"

# The subcommand and its arguments, also after `$(`, `VARIABLE=value` or `sudo`.
CALL = re.compile(r"(?:^|\$\(|=\S+ |sudo )zooparity ((?:runs |suites |hosts )?[a-z]+)([^#|]*)")
VERDICT = re.compile(r"PASS|FAIL|NO VERDICT")
# What differs from one machine to the next: a kernel's name, or a number that is no part of a name.
VARIABLE = re.compile(r"(?<=, )\w+:[\w:+]+|(?<![\w.])(?<!side )(?<!step )\d[\d.,]*(?:e[-+]\d+)?")


@functools.cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def links(page):
    inline = [child for token in tokens(page) for child in token.children or []]
    return [urlsplit(url) for t in inline if (url := t.attrGet("href") or t.attrGet("src"))]


def target(page, link):
    return (page.parent / unquote(link.path)).resolve() if link.path else page


def anchors(page):
    """As GitHub derives them from the headings."""
    parsed = tokens(page)
    titles = [parsed[i + 1] for i, token in enumerate(parsed) if token.type == "heading_open"]
    texts = ["".join(child.content for child in title.children) for title in titles]
    return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in texts}


def blocks(page):
    """The language, the mark and the text of each fenced block."""
    fences = [token for token in tokens(page) if token.type == "fence"]
    return [(*fence.info.partition(" ")[::2], fence.content) for fence in fences]


def commands(language, text):
    """Each command of a shell block, with the lines of output that the block shows for it."""
    lines = text.replace("\\\n", "").splitlines()
    if language == "sh":
        return [(line, []) for line in lines if line and not line.startswith("#")]
    found = []
    for line in lines:
        if line.startswith("$ "):
            found.append((line.removeprefix("$ "), []))
        elif found and line.strip() not in ("", "..."):
            found[-1][1].append(line)
    return found


def pattern(shown):
    """Matches the lines of output that a shown line stands for."""
    parts = " ".join(shown.split()).split("...")
    if VERDICT.match(shown):
        return ".*".join(map(re.escape, parts))
    return ".*".join(r"\S+".join(map(re.escape, VARIABLE.split(part))) for part in parts)


def first_missing(shown, output):
    """The first shown line that the output lacks, or has only out of order."""
    remaining = (" ".join(line.split()) for line in output.splitlines())
    for line in shown:
        if not any(re.fullmatch(pattern(line), printed) for printed in remaining):
            return line
    return None


def run(command, shown):
    stated = re.search(r"# exits with (\d)$", command)
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
        check=False,
    )
    assert done.returncode == (int(stated[1]) if stated else 0), f"{command}\n{done.stdout}"
    assert first_missing(shown, done.stdout) is None, f"{command}\n{done.stdout}"


@functools.cache
def flags_of(subcommand):
    done = zooparity(*subcommand.split(), "--help")
    assert f"Usage: zooparity {subcommand} " in done.stdout, f"there is no `{subcommand}`"
    return set(re.findall(r"--[\w-]+", done.stdout))


def name_of(page):
    return str(page.relative_to(CHECKOUT))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_resolve(page):
    for link in links(page):
        if link.scheme:
            continue
        assert target(page, link).exists(), link.geturl()
        assert not link.fragment or link.fragment in anchors(target(page, link)), link.geturl()


def test_the_index_lists_every_page():
    index = CHECKOUT / "docs/README.md"
    listed = {target(index, link) for link in links(index)}
    assert set(CHECKOUT.glob("docs/*/*.md")) - listed == set()


def test_shown_commands_use_flags_that_exist():
    shell = [b for page in PAGES for b in blocks(page) if b[0] in ("sh", "console")]
    for language, _, text in shell:
        for command, _ in commands(language, text):
            if call := CALL.search(command):
                used = set(re.findall(r"(?<= )--[\w-]+", call[2]))
                assert used - flags_of(call[1]) == set(), command


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(mark for _, mark, _ in blocks(page))], ids=name_of
)
def test_examples_run_as_shown(page, request):
    for language, mark, text in blocks(page):
        if not mark:
            continue
        if SHOWN_ADDRESS in text:
            text = text.replace(SHOWN_ADDRESS, request.getfixturevalue("server").address)
        if mark.startswith("file="):
            Path(mark.removeprefix("file=")).write_text(text)
        elif (language, mark) == ("python", "test"):
            subprocess.run([sys.executable, "-c", text], timeout=900, check=True)
        else:
            assert (language, mark) in [("sh", "test"), ("console", "test")]
            for command, shown in commands(language, text):
                run(command, shown)


@pytest.mark.parametrize(
    ("shown", "output", "matches"),
    [
        (["pass  resnet18_v1, seed 1 (5.1 s)"], "pass resnet18_v1, seed 1 (12 s)", True),
        (["pass  resnet18_v1, seed 1 (5.1 s)"], "pass resnet50_v1, seed 1 (5.1 s)", False),
        (["output (convolution, x64:gemm:jit)"], "output (convolution, jit:avx2)", True),
        (["wrong: side 1, step 0"], "wrong: side 0, step 0", False),
        (["PASS: all 128 results ..."], "PASS: all 128 results are right", True),
        (["PASS: all 128 results ..."], "PASS: all 127 results are right", False),
        (["first", "second"], "second\nfirst", False),
    ],
)
def test_only_measurements_may_differ_from_the_shown_output(shown, output, matches):
    assert (first_missing(shown, output) is None) == matches
