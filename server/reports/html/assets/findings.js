// The findings: the cause in full, and the others folded below it.

const MOST_FINDINGS_LISTED = 5;

const KIND_MEANINGS = new Map([
  ["FINDING_KIND_WRONG", "The result is beyond what rounding explains."],
  ["FINDING_KIND_REDUCED_PRECISION", "The result is wrong in the way of a narrower format."],
  ["FINDING_KIND_NON_FINITE",
    "The operation made NaN or infinity from finite inputs, or left elements unwritten."],
  ["FINDING_KIND_FLAKY",
    "The same work was right in another run, or the side broke its promise of determinism."],
  ["FINDING_KIND_OVERRUN", "The operation wrote outside an output or a workspace."],
  ["FINDING_KIND_CORRUPTED",
    "The tensor changed after it was written, or is not what the side was given."],
  ["FINDING_KIND_CRASHED", "The worker died of its own fault, or its library failed."],
  ["FINDING_KIND_HUNG", "The worker stayed in one operation for longer than the timeout."],
]);

const NEITHER_IS_BLAMED = "The two sides differ, and nothing shows which of them is at fault.";

// The side that is to blame; or two that differ, where neither is.
function sidesOf({ side, other_side: other }) {
  return other === undefined ? [side] : [side, other].sort();
}

// Gives each finding once, with the `otherSteps` in which it occurred too.
function foldSteps(findings) {
  const places = new Map();
  for (const finding of findings) {
    const place = `${finding.side} ${finding.kind} ${tensorKey(finding)}`;
    if (!places.has(place)) places.set(place, { ...finding, otherSteps: new Set() });
    const { step, otherSteps } = places.get(place);
    if (finding.step !== step) otherSteps.add(finding.step);
  }
  return [...places.values()];
}

function operandName({ shape, layout }) {
  return `${shape.join("×") || "scalar"}${shape.length > 1 && layout ? ` ${layout}` : ""}`;
}

function findingTitle(finding) {
  return [
    html("span", { class: "tag fault" },
      "other_side" in finding ? "different" : kindName(finding.kind)), " ",
    finding.known_as && [html("span", { class: "tag" }, "known"), " "],
    html("span", { class: "name" }, whereabouts(finding)),
  ];
}

function findingFacts(report, finding) {
  const { frequency, symptom, otherSteps, inputs, outputs, dependent_results: later } = finding;
  const shownAs = symptom === "FINDING_KIND_UNSPECIFIED" ? "" : `${kindName(symptom)} `;
  const consequences = finding.consequences.map(({ layer, tensor, kind }) =>
    `${layer} ${tensor} is ${kindName(kind)}`);
  return facts([
    ["other_side" in finding ? "sides" : "side", sidesOf(finding).flatMap((side, index) =>
      [`${index > 0 ? " and " : ""}${side} `, code(report.sides[side].backend)])],
    ["step", `${finding.step}${otherSteps.size > 0 ? `, also ${firstFew([...otherSteps])}` : ""}`],
    ["operation", finding.op &&
      [finding.op, finding.implementation !== "" && [" by ", code(finding.implementation)]]],
    ["operands", "operation" in finding &&
      [inputs, outputs].map((operands) => firstFew(operands.map(operandName))).join(" → ")],
    ["frequency", frequency?.runs > 1 &&
      `${shownAs}in ${describeFrequency(frequency)}, first with seed ${finding.seed}`],
    ["consequences", firstFew(consequences)],
    ["reach", later > 0 && `${counted(later, "later result")} of the step computed from it`],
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
        html("p", {}, "other_side" in finding ? NEITHER_IS_BLAMED : KIND_MEANINGS.get(finding.kind)),
        html("ul", {}, finding.detail.split("; ").map((clause) => html("li", {}, clause))),
        findingFacts(page.report, finding)),
      errorMaps(finding)),
    finding.reproducer !== "" && reproducerCommand(page, finding),
    // A replay has the command with each side.
    !page.report.comparison.cut && libraryCommand(finding),
  ];
}

function findingsSection(page) {
  const [cause, ...others] = foldSteps(page.report.findings);
  if (!cause) return undefined;
  // If the cause is a known fault, the reader has come for the first one that is not.
  const news = cause.known_as && others.find((finding) => !finding.known_as);
  const row = (finding) => folded(
    [findingTitle(finding),
      hint(`side ${sidesOf(finding).join(" and side ")}, step ${finding.step}`)],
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
