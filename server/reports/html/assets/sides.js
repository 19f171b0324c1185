// What each side ran on, what it computed, and whether it repeated itself.

const LEADING_ENVIRONMENT = ["library", "device"];

function describeStability({ stability, frequency }) {
  const runs = counted(frequency.runs, "run");
  const clean =
    `right in all ${runs}, which rules out a fault rate above ${percent(frequency.high)}`;
  switch (stability) {
    case "STABILITY_BITWISE_STABLE":
      return `bitwise stable; ${clean}`;
    case "STABILITY_NONDETERMINISTIC":
      return `harmlessly nondeterministic; ${clean}`;
    case "STABILITY_FLAKY":
      return `flaky: it failed in ${describeFrequency(frequency)}`;
    case "STABILITY_ALWAYS_WRONG":
      return `always wrong: it failed in all ${runs}`;
    case "STABILITY_WRONG_FOR_SOME_SEEDS":
      return `wrong for some seeds: it failed in ${describeFrequency(frequency)}`;
    default:
      if (frequency.runs > 1) return clean;
      if (frequency.runs === 0) return "it completed no run";
      return frequency.failures > 0 ? "it failed in its only run" : "right in its only run";
  }
}

// Of values that are one for each step.
function firstToLast(values, format) {
  if (values.length < 2) return values.map((value) => format(value));
  return `${format(values[0])} to ${format(values.at(-1))}`;
}

function stepTime(seconds) {
  if (seconds.length < 2) return seconds.map(duration);
  const median = [...seconds].sort((a, b) => a - b)[(seconds.length - 1) >> 1];
  return `${duration(median)} (median)`;
}

function environmentFacts({ environment }) {
  const entries = new Map(Object.entries(environment).sort());
  if (entries.size === 0) return [["state", "did not start"]];
  const settings = [...entries].filter(([key]) => !LEADING_ENVIRONMENT.includes(key));
  return [
    ...LEADING_ENVIRONMENT.map((key) => [key, entries.get(key)]),
    ["settings", settings.map(([key, value]) => `${key}=${value}`).join(", ")],
  ];
}

// Short of all is never shown as 100%.
const percentRoundedDown = (share) => `${Math.floor(share * 1000) / 10}%`;

function coverageFacts({ coverage, unrecorded, reruns = [] }) {
  const likeness = (entry) => spaced(entry.likeness, "LIKENESS_");
  const allowed = ({ listed }) => listed ? " (allowed by --unchecked)" : "";
  const outcome = (rerun) => `${rerun.layer} (${rerun.reason || likeness(rerun)})${allowed(rerun)}`;
  return [
    ["audited", coverage && `${grouped(coverage.audited_operations)} of ` +
      `${counted(coverage.operations, "operation")}, ` +
      `${percentRoundedDown(coverage.arithmetic_share)} of the arithmetic`],
    ["unchecked", coverage?.unchecked
      .map((each) => `${each.operations} of ${each.op}, from ${each.first_layer}${allowed(each)}`)
      .join("; ")],
    ["without recording", unrecorded && likeness(unrecorded)],
    ["run alone", reruns.length > 0 && firstFew(reruns.map(outcome), 6)],
  ];
}

function sideCard(report, side, index) {
  const { repeatability } = side;
  const variation = repeatability?.first_variation;
  const findings = report.findings.filter((finding) => sidesOf(finding).includes(index));
  const blamed = findings.some((finding) => !("other_side" in finding));
  const differs = findings.length > 0 && !blamed;
  const audited = report.audits.some((audit) => audit.side === index);
  return html("div", { class: "card" },
    html("h3", {}, `side ${index} `, code(side.backend), " ",
      index === 0 && report.sides.length > 1 && [html("span", { class: "tag" }, "baseline"), " "],
      blamed && html("span", { class: "tag fault" }, "at fault"),
      differs && html("span", { class: "tag" }, "differs")),
    facts([
      ...environmentFacts(side),
      ["loss", firstToLast(side.losses, (loss) => figure(loss, 7))],
      ["logits from side 0", firstToLast(side.logits_relative_l2, scientific)],
      ["worst error / bound", audited && repeatability && figure(repeatability.worst_ratio)],
      ...coverageFacts(side),
      ["MXNet’s test", "mxnet_error" in side &&
        `Error ${figure(side.mxnet_error, 6)} (test_training fails above 1)`],
      ["step time", stepTime(side.step_seconds)],
      ["repeatability", (audited || blamed) && !differs && repeatability &&
        describeStability(repeatability)],
      ["its bits vary from", variation &&
        `step ${variation.step}, ${whereabouts(variation)} (${variation.implementation})`],
    ]),
    libraryCommand(side));
}

function sidesSection(report) {
  const failed = report.seeds.filter(({ verdict }) => verdict === "VERDICT_FAIL");
  const stepped = report.sides.some(({ losses }) => losses.length > 1);
  return section("sides", "Sides",
    stepped && hint("Losses and logits are given from the first step to the last."),
    html("div", { class: "cards" }, report.sides.map((side, i) => sideCard(report, side, i))),
    failed.length > 0 && html("p", {},
      `Of ${counted(report.seeds.length, "seed")}, these failed: `,
      firstFew(failed.map(({ seed }) => seed), 20)));
}
