// The top of the page: the verdict, its reason, and what ran.

function verdictName({ verdict }) {
  return verdict === "VERDICT_INCONCLUSIVE" ? "no verdict" : lowered(verdict, "VERDICT_");
}

// The colour of each word that may head a report. Any other is shown as a warning.
const HEADLINE_STYLES = new Map([["pass", "pass"], ["fail", "fail"], ["over budget", "fail"]]);

function subjectOf({ comparison: { recording, operation, model } }) {
  if (operation) return "one operation";
  return recording ? `replay of ${fileName(recording)}` : fileName(model);
}

function describeSizes(sizes = {}) {
  return ["batch", "channels", "output_channels", "depth", "height", "width"]
    .filter((name) => sizes[name] > 0)
    .map((name) => `${name.replace("_", " ")} ${sizes[name]}`)
    .join(", ");
}

function workFacts({ comparison, seed, sides }) {
  const { recording, model, steps, mode, batch, image_size: size, data, weights } = comparison;
  if (comparison.operation) return [["one operation at", describeSizes(comparison.cut)]];
  if (recording) return [["replay of", fileName(recording)], ["at", describeSizes(comparison.cut)]];
  if (mode === "MODE_UNSPECIFIED") return [["model", model], ["seed", seed], ["work", "as recorded"]];
  const judged = Math.min(...sides.map((side) => side.steps));
  return [
    ["model", model],
    ["weights", fileName(weights)],
    ["seed", seed],
    ["work", (judged < steps ? `${judged} of ` : "") +
      `${counted(steps, `${lowered(mode, "MODE_")} step`)}, batch ${batch}` +
      (size ? ` at ${size}` : "")],
    ["data", fileName(data) || (size ? "generated images" : "generated inputs")],
  ];
}

function runFacts(report) {
  const { comparison, timings } = report;
  return facts([
    ["suite", comparison.suite && `${comparison.suite} / ${comparison.case_name}`],
    ["gate", lowered(report.gate, "GATE_").replace("_", " ")],
    ...workFacts(report),
    ["started", timings?.started?.replace(/T([\d:]+).*/, " $1 UTC")],
    ["took", timings && duration(timings.total_seconds)],
    ...Object.entries(comparison.labels).sort(),
  ]);
}

// What changes how the verdict is to be read.
function caveats(report) {
  const { verdict, headline, findings, injections, sides } = report;
  const known = findings.filter((finding) => finding.known_as).length;
  const unstarted = sides.some(({ environment }) => Object.keys(environment).length === 0);
  return [
    known > 0 && (known === findings.length
      ? "Every finding is a known fault."
      : `Known faults account for ${grouped(known)} of ${counted(findings.length, "finding")}.`),
    ...headline.caveats,
    ...report.overspends.map((over) =>
      `Over the budget "${over.budget}": ${over.side} is ${Number(over.relative_l2).toExponential(1)} ` +
      `from side 0 in step ${over.step}${over.layer && `, at ${over.layer} ${over.tensor}`}, ` +
      `where ${Number(over.allowed).toExponential(1)} is allowed.`),
    verdict === "VERDICT_INCONCLUSIVE" && [
      "No fault was found, but not everything could be audited. ",
      unstarted && [code("zooparity backends"), " shows what can run."],
    ],
    ...injections.map((injection) =>
      `Planted with --inject: ${injection.kind} on side ${injection.side}, ` +
      `${whereabouts(injection)}.`),
  ].filter(isPresent).map((caveat) => hint(caveat));
}

function heading({ report, served, reproducersDropped }) {
  const { word, reason } = report.headline;
  return html("header", { class: HEADLINE_STYLES.get(word) ?? "inconclusive" },
    html("p", { class: "masthead" },
      !served && html("b", {}, "zooparity"),
      html("span", {}, "run ", code(report.run_id)),
      served && html("a", { href: runUrl(report, "report.json") }, "JSON report")),
    html("h1", {},
      html("span", { class: "verdict" }, word), " ",
      html("span", {}, reason)),
    runFacts(report),
    caveats(report),
    reproducersDropped && hint("The server dropped this run’s reproducers to free space."));
}
