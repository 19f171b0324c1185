// The parts of the page that show one step at a time: the charts, and the table of tensors.

// The step's findings, as flags for the charts.
function flagsOf({ report, step, tensors }) {
  const audits = new Map(tensors.map((tensor) => [tensorKey(tensor), tensor.audits]));
  return report.findings.filter((finding) => finding.step === step).map((finding) => {
    const { side, layer, phase, kind, seed } = finding;
    // Audits are of the first run, so they may show no sign of a finding.
    const passed = audits.get(tensorKey(finding))?.[side]?.outcome === "AUDIT_OUTCOME_WITHIN_BOUND";
    const later = seed !== report.seed || (passed && finding.wrong_elements > 0);
    const label = `${layer}: ${kindName(kind)}${later ? " in a later run" : ""}`;
    return { side, layer, phase, label };
  });
}

// Charts of several sides, on one axis. Each of `plots` has a side, its points and a remark.
// `flagsOn` gives the flags of a side's chart.
function chartRow({ report, step, layers }, { title, plots, including, flagsOn, ...shared }) {
  const axis = logAxis(plots.flatMap(({ points }) => points), including);
  return html("div", { class: "charts" }, plots.map(({ side, points, remark }) => {
    const label = `${title} of ${sideName(report, side)} in step ${step}: ${remark}`;
    return html("figure", {},
      html("figcaption", {},
        html("b", {}, `side ${side}`), " ", code(report.sides[side].backend),
        html("span", { class: "hint" }, remark)),
      chart({ label, layers, axis, points, flags: flagsOn(side), ...shared }));
  }));
}

function divergencePlot(tensors, side) {
  const compared = tensors.filter(({ divergences }) => divergences[side]);
  const points = compared.filter(({ divergences }) => !divergences[side].noise).map((tensor) => {
    const divergence = tensor.divergences[side];
    return { tensor, divergence, value: Number(divergence.relative_l2) };
  });
  const noise = compared.length - points.length;
  let remark = counted(points.length, "tensor");
  if (points.every(({ value }) => value === 0)) remark += ", equal in every element";
  if (noise > 0) remark += `; ${grouped(noise)} left out as noise`;
  return { side, points, remark: compared.length > 0 ? remark : "nothing to compare" };
}

function auditPlot(tensors, side) {
  const points = tensors.filter(({ audits }) => audits[side]).map((tensor) => {
    const audit = tensor.audits[side];
    const value = Number(audit.ratio);
    return { tensor, audit, value, unchecked: isUnchecked(audit), fault: isFault(audit) };
  });
  const faults = points.filter(({ fault }) => fault).length;
  const unchecked = points.filter((point) => point.unchecked).length;
  const remark = [
    `${grouped(points.length - faults - unchecked)} within bound`,
    faults > 0 && `${grouped(faults)} beyond`,
    unchecked > 0 && `${grouped(unchecked)} unchecked`,
  ].filter(isPresent).join(", ");
  return { side, points, remark: points.length > 0 ? remark : "no results" };
}

function stepCharts(view) {
  const { report, tensors } = view;
  const sides = [...report.sides.keys()];
  const flags = flagsOf(view);
  return [
    legend(tensors),
    html("div", { id: "audits" },
      html("h3", {}, "Error against its bound"),
      hint("Each result against fp64 arithmetic on that side’s own inputs. Above 1 is a fault."),
      chartRow(view, {
        title: "Error against its bound",
        plots: sides.map((side) => auditPlot(tensors, side)),
        flagsOn: (side) => flags.filter((flag) => flag.side === side),
        bound: 1,
        including: [0.1, 10],
        describe: ({ audit }) => describeAudit(audit),
      })),
    tensors.some(({ divergences }) => divergences.length > 0) && html("div", { id: "divergences" },
      html("h3", {}, "Divergence from side 0"),
      hint("Relative L2. It shows where the sides part and never decides the verdict, since the " +
        "network magnifies rounding too."),
      chartRow(view, {
        title: "Divergence",
        plots: sides.slice(1).map((side) => divergencePlot(tensors, side)),
        flagsOn: (side) => flags.filter((flag) => flag.side === side || flag.side === 0)
          .map((flag) => ({ ...flag, label: `side ${flag.side}, ${flag.label}` })),
        describe: ({ divergence }) => describeDivergence(divergence),
      })),
  ];
}

function omissions(report, steps) {
  const { repeat, seeds } = report.comparison;
  const made = steps.at(-1) + 1;
  const sentences = [
    repeat * seeds > 1 && "The charts and the table are of the first run.",
    steps.length < made &&
      `This page holds ${steps.length} of ${counted(made, "step")}; the JSON report has them all.`,
  ].filter(isPresent);
  return sentences.length > 0 && hint(sentences.join(" "));
}

// Gives {charts, table}: two sections that follow one choice of step, or neither if no step ran.
function stepSections(report) {
  const steps = stepsWithTensors(report);
  if (steps.length === 0) return {};
  const layers = layersInOrder(report);
  const charts = html("div");
  const table = new TensorTable(report);

  const failed = new Set(report.findings.map(({ step }) => step));
  const choices = steps.map((step) => [step, `step ${step}${failed.has(step) ? ": fault" : ""}`]);
  const first = [...failed].find((step) => steps.includes(step)) ?? steps[0];
  const choosers = ["Step of the charts", "Step of the table"].map((label) =>
    steps.length > 1 && chooser(label, choices, first, (step) => show(Number(step))));

  function show(step) {
    const tensors = tensorsOfStep(report, step);
    refill(charts, stepCharts({ report, step, tensors, layers }));
    table.show(tensors);
    for (const each of choosers.filter(isPresent)) each.value = step;
  }
  show(first);
  return {
    charts: section("depth", ["Along the network", choosers[0]], omissions(report, steps), charts),
    table: section("tensors", ["All tensors", choosers[1]], table.node),
  };
}
