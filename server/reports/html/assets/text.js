// Words and numbers, as the command line writes them. In protobuf's JSON, 64-bit integers, NaN and
// the infinities are strings, so each function takes a number in either form.

// "PHASE_BACKWARD_DATA" is "backward_data".
const lowered = (constant, prefix) => constant.slice(prefix.length).toLowerCase();
const spaced = (constant, prefix) => lowered(constant, prefix).replaceAll("_", " ");

const phaseName = (phase) => (phase === "PHASE_UNSPECIFIED" ? "input" : lowered(phase, "PHASE_"));
const kindName = (kind) => lowered(kind, "FINDING_KIND_");
const outcomeName = (outcome) => spaced(outcome, "AUDIT_OUTCOME_");
const fileName = (path) => path.slice(path.lastIndexOf("/") + 1);
const sideName = (report, side) => `side ${side} (${report.sides[side].backend})`;

const grouped = (count) => String(count).replace(/\B(?=(\d{3})+$)/g, ",");
const counted = (count, noun) => `${grouped(count)} ${noun}${Number(count) === 1 ? "" : "s"}`;

function scientific(value, digits = 2) {
  const number = Number(value);
  if (number === 0 || Number.isNaN(number)) return String(number);
  return number.toExponential(digits - 1).replace("e+", "e").replace("Infinity", "∞");
}

// Like printf's %g.
function figure(value, digits = 3) {
  const rounded = Number(Number(value).toPrecision(digits));
  const size = Math.abs(rounded);
  return size >= 1e-3 && size < 1e6 ? String(rounded) : scientific(value, digits);
}

const percent = (share) => `${figure(100 * share, share < 0.1 ? 2 : 3)}%`;
const duration = (seconds) =>
  (seconds < 1 ? `${figure(1e3 * seconds)} ms` : `${figure(seconds)} s`);

function describeFrequency({ failures, runs, low, high }) {
  return `${grouped(failures)} of ${counted(runs, "run")} (${percent(failures / runs)}; ` +
    `${percent(low)} to ${percent(high)} with 95% confidence)`;
}

// Of a finding, an audit or anything else that names a tensor.
function whereabouts({ layer, phase, tensor }) {
  return layer ? `${layer}, ${phaseName(phase)} ${tensor}`.trimEnd() : "outside any operation";
}

function firstFew(items, most = 8) {
  const more = items.length - most;
  return items.slice(0, most).join(", ") + (more > 0 ? ` and ${grouped(more)} more` : "");
}

// Keeps the end, where the names of a network's layers differ.
function shortened(name, longest) {
  const characters = [...name];
  return characters.length <= longest ? name : `…${characters.slice(1 - longest).join("")}`;
}

function shellWord(word) {
  return /^[\w.,:=/+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
