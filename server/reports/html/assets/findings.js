// The findings: the cause in full, and the others folded below it.

const MOST_FINDINGS_LISTED = 5;

// The side that is to blame; or two that differ, where neither is.
function sidesOf({ side, other_side: other }) {
  return other === undefined ? [side] : [side, other].sort();
}

const isTolerated = (finding) => Boolean(finding.known_as) || finding.in_baseline;

function findingTitle({ wording, known_as: known }) {
  return [
    html("span", { class: "tag fault" }, wording.kind), " ",
    known && [html("span", { class: "tag" }, "known"), " "],
    html("span", { class: "name" }, wording.place),
  ];
}

function findingFacts(report, finding) {
  return facts([
    ["other_side" in finding ? "sides" : "side", sidesOf(finding).flatMap((side, index) =>
      [`${index > 0 ? " and " : ""}${side} `, code(report.sides[side].backend)])],
    ["step", String(finding.step)],
    ["operation", finding.op &&
      [finding.op, finding.implementation !== "" && [" by ", code(finding.implementation)]]],
    ...finding.wording.facts.map(({ name, text }) => [name, text]),
  ]);
}

// A served page is /runs/ID, perhaps behind a prefix, so its links are relative.
function runUrl(report, ...path) {
  return `./${[report.run_id, ...path].map(encodeURIComponent).join("/")}`;
}

function reproducerCommand({ report, served }, { reproducer }) {
  const file = `${report.run_id}-${reproducer}`;
  const href = runUrl(report, "reproducers", reproducer);
  return commandLine("To run this operation alone", `zooparity replay ${shellWord(file)}`,
    served && [": ", html("a", { href, download: file }, "download the reproducer")]);
}

function libraryCommand({ library_command: command }) {
  return command !== "" && commandLine("In the library’s own test driver", command);
}

function findingBody(page, finding) {
  const known = finding.known_as;
  return [
    known && html("p", { class: "known" },
      "Known as ", html("b", {}, known.name), known.reason && `: ${known.reason}`),
    html("div", { class: "evidence" },
      html("div", {},
        html("p", {}, finding.wording.meaning),
        html("ul", {}, finding.wording.evidence.map((clause) => html("li", {}, clause))),
        findingFacts(page.report, finding)),
      errorMaps(finding)),
    finding.reproducer !== "" && reproducerCommand(page, finding),
    // A replay has the command with each side.
    !page.report.comparison.cut && libraryCommand(finding),
  ];
}

function findingsSection(page) {
  const [cause, ...others] = page.report.findings.filter((finding) => finding.wording);
  if (!cause) return undefined;
  // If the cause is tolerated, the reader has come for the first one that is not.
  const news = isTolerated(cause) && others.find((finding) => !isTolerated(finding));
  const row = (finding) => folded(
    [findingTitle(finding), hint(finding.wording.occasion)],
    () => html("div", { class: "finding" }, findingBody(page, finding)),
    { open: finding === news });
  const isListed = (finding, index) => index < MOST_FINDINGS_LISTED || finding === news;
  const unlisted = others.filter((finding, index) => !isListed(finding, index));
  return [
    html("section", { id: "cause", class: "card finding" },
      html("h2", {}, findingTitle(cause)), findingBody(page, cause)),
    others.length > 0 && section("findings", counted(others.length, "further finding"),
      others.filter(isListed).map(row),
      unlisted.length > 0 && folded(`${grouped(unlisted.length)} more`, () => unlisted.map(row))),
  ];
}
