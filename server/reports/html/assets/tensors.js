// Arranges a report's audits and divergences by step and tensor. Names come from users' models, so
// they are keys of Maps and never of plain objects.

const tensorKey = ({ layer, phase, tensor }) => JSON.stringify([layer, phase, tensor]);

const isFault = ({ outcome }) =>
  outcome === "AUDIT_OUTCOME_BEYOND_BOUND" || outcome === "AUDIT_OUTCOME_NON_FINITE";

// Its ratio says nothing of the side: an input was bad already, or exact arithmetic overflows too.
const isUnchecked = (audit) => audit.outcome !== "AUDIT_OUTCOME_WITHIN_BOUND" && !isFault(audit);

function stepsWithTensors(report) {
  const steps = new Set();
  for (const entries of [report.audits, report.divergences]) {
    for (const { step } of entries) steps.add(step);
  }
  return [...steps].sort((a, b) => a - b);
}

// The layers' names, in the order of the forward pass.
function layersInOrder(report) {
  const layers = new Set();
  for (const { layer, phase } of report.audits) if (phase === "PHASE_FORWARD") layers.add(layer);
  for (const entries of [report.audits, report.divergences]) {
    for (const { layer } of entries) layers.add(layer);
  }
  return [...layers];
}

// In the order in which the step computes them. A tensor's `audits` and `divergences` are indexed
// by side, and have holes: the baseline has no divergence, and a side that crashed has no audit.
function tensorsOfStep(report, step) {
  const tensors = new Map();
  for (const kind of ["audits", "divergences"]) {
    for (const entry of report[kind]) {
      if (entry.step !== step) continue;
      const key = tensorKey(entry);
      if (!tensors.has(key)) {
        const { layer, op, phase, tensor } = entry;
        const order = tensors.size;
        tensors.set(key, { order, layer, op, phase, tensor, audits: [], divergences: [] });
      }
      tensors.get(key)[kind][entry.side] = entry;
    }
  }
  return [...tensors.values()];
}

function describeAudit(audit) {
  return [
    isUnchecked(audit)
      ? outcomeName(audit.outcome)
      : `error / bound ${figure(audit.ratio)}: ${outcomeName(audit.outcome)}`,
    !isUnchecked(audit) && `relative error ${scientific(audit.relative_error)}`,
    audit.rounded_early && "an observation: a sum was rounded early, and the bound is 4 units",
    audit.trivial && "zero within its bound, so it tested little",
    `${audit.op}, ${audit.implementation}, ${lowered(audit.precision, "PRECISION_")}`,
  ];
}

function describeDivergence(divergence) {
  const { baseline_non_finite: baseline, side_non_finite: side, max_abs_at: at } = divergence;
  return [
    `relative L2 ${scientific(divergence.relative_l2)}`,
    divergence.noise && "noise: both sides hold nothing but rounding error",
    divergence.max_abs > 0 && `max abs ${scientific(divergence.max_abs)} at [${at}]`,
    (baseline > 0 || side > 0) &&
      `elements not finite: ${grouped(side)} here, ${grouped(baseline)} on side 0`,
  ];
}
