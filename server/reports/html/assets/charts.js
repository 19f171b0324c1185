// Draws one value for each tensor: the layers run across, and the values go up a log axis.

// Each phase has a shape as well as a colour. A shape is a path from its centre, of radius r.
const PHASE_MARKS = new Map([
  ["PHASE_FORWARD", (r) => `m${-r} 0a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0z`],
  ["PHASE_BACKWARD_DATA", (r) => `m0 ${-r}l${r} ${2 * r}h${-2 * r}z`],
  ["PHASE_BACKWARD_WEIGHTS", (r) => `m${-r} ${-r}h${2 * r}v${2 * r}h${-2 * r}z`],
  ["PHASE_UPDATE", (r) => `m${-r} ${-r}l${2 * r} ${2 * r}m0 ${-2 * r}l${-2 * r} ${2 * r}`],
]);

const CHART = { left: 44, right: 8, top: 20, bottom: 24, plot: 160, lane: 20, letter: 6.6 };

// A log axis has no place for these, so each has a lane of its own, above or below it.
const LANES = { notFinite: "NaN, ∞", zero: "0", unchecked: "unchecked" };

function phasesOf(tensors) {
  return [...PHASE_MARKS.keys()].filter((phase) => tensors.some((each) => each.phase === phase));
}

function laneOf({ value, unchecked }) {
  if (unchecked) return LANES.unchecked;
  if (!Number.isFinite(value)) return LANES.notFinite;
  return value === 0 ? LANES.zero : undefined;
}

// The axis for `points`, which also reaches the values of `including`. Charts that stand side by
// side share one, so that their heights compare.
function logAxis(points, including = []) {
  const lanes = new Set(points.map(laneOf).filter(isPresent));
  const values = points.filter((point) => !laneOf(point)).map(({ value }) => value);
  const powers = values.concat(including).map(Math.log10).sort((a, b) => a - b);
  const low = Math.floor(powers[0] ?? -8);
  const high = Math.max(low + 1, Math.ceil(powers.at(-1) ?? 0));

  const top = CHART.top + (lanes.has(LANES.notFinite) ? CHART.lane : 0);
  let bottom = top + CHART.plot;
  const laneHeights = new Map([...lanes].sort().map((lane) =>
    [lane, lane === LANES.notFinite ? CHART.top : (bottom += CHART.lane)]));
  const heightOf = (value) => top + (CHART.plot * (high - Math.log10(value))) / (high - low);

  const ticks = [];
  const stride = Math.ceil((high - low) / 7);
  for (let power = Math.ceil(low / stride) * stride; power <= high; power += stride) {
    const label = Math.abs(power) < 2 ? figure(10 ** power) : `1e${power}`;
    ticks.push({ label, y: heightOf(10 ** power) });
  }
  const widest = Math.max(0, ...[...lanes].map((lane) => lane.length));
  return {
    ticks,
    laneHeights,
    left: Math.max(CHART.left, widest * CHART.letter + 10),
    bottom: bottom + CHART.lane / 2,
    y: (point) => laneHeights.get(laneOf(point)) ?? heightOf(point.value),
  };
}

function drawValueAxis(axis, right) {
  const label = (text, y) => svg("text", { x: axis.left - 6, y }, text);
  const { left } = axis;
  return svg("g", { class: "values" },
    axis.ticks.map(({ label: text, y }) =>
      [svg("line", { x1: left, x2: right, y1: y, y2: y }), label(text, y)]),
    [...axis.laneHeights].map(([text, y]) =>
      [svg("rect", { x: left, y: y - 7, width: right - left, height: 14 }), label(text, y)]));
}

// Names as many layers as have room.
function drawLayerAxis(layers, x, axis, right) {
  const pitch = (right - axis.left) / layers.length;
  const room = Math.max(1, Math.floor((right - axis.left) / 150));
  const stride = Math.ceil(layers.length / room);
  const longest = Math.floor((stride * pitch) / CHART.letter) - 2;
  const middle = Math.floor((stride - 1) / 2);
  // A name too near the end would be cut off.
  const named = layers.filter((_, depth) =>
    depth % stride === middle && layers.length - depth > 0.4 * stride);
  return svg("g", { class: "layers" },
    svg("path", { d: `M${axis.left} ${axis.bottom}H${right}` }),
    named.map((layer) => [
      svg("path", { d: `M${x(layer)} ${axis.bottom}v4` }),
      svg("text", { x: x(layer), y: axis.bottom + 17 }, shortened(layer, longest)),
    ]));
}

// One path for each phase, which keeps thousands of marks quick. The forward pass lies on top.
function drawMarks(placed, radius) {
  return [...PHASE_MARKS].reverse().map(([phase, shape]) => {
    const own = placed.filter(({ point }) => point.tensor.phase === phase);
    const d = own.map(({ x, y }) => `M${x.toFixed(1)} ${y.toFixed(1)}${shape(radius)}`).join("");
    return own.length > 0 && svg("path", { class: `marks ${phaseName(phase)}`, d });
  });
}

// A line at the layer of each. Only the first is named, as more names would run into each other.
function drawFlags(flags, x, axis, right) {
  return flags.map(({ layer, phase, label }, index) => {
    const at = x(layer, phase);
    const leftwards = at > (axis.left + right) / 2;
    const room = leftwards ? at : right - at;
    return svg("g", { class: "flag" },
      svg("line", { x1: at, x2: at, y1: index === 0 ? 2 : 16, y2: axis.bottom }),
      index === 0 && svg("text",
        { x: at + (leftwards ? -5 : 5), y: 10, "text-anchor": leftwards ? "end" : "start" },
        shortened(label, Math.floor(room / CHART.letter) - 3)));
  });
}

function nearest(placed, pointer) {
  let [best, reach] = [undefined, 24];
  for (const candidate of placed) {
    const distance = Math.hypot(candidate.x - pointer.x, candidate.y - pointer.y);
    if (distance < reach) [best, reach] = [candidate, distance];
  }
  return best;
}

function drawChart({ label, layers, axis, points, flags, bound, describe }, width) {
  const right = width - CHART.right;
  const pitch = (right - axis.left) / layers.length;
  const depths = new Map(layers.map((layer, depth) => [layer, depth]));
  // A layer's phases stand side by side, or equal values would hide each other.
  const phases = phasesOf(points.map(({ tensor }) => tensor));
  const offsets = new Map(phases.map((phase, index) =>
    [phase, (index - (phases.length - 1) / 2) * Math.min(pitch / 5, 6)]));
  const x = (layer, phase) =>
    axis.left + pitch * (depths.get(layer) + 0.5) + (offsets.get(phase) ?? 0);
  const placed = points.map((point) =>
    ({ point, x: x(point.tensor.layer, point.tensor.phase), y: axis.y(point) }));
  const boundY = bound && axis.y({ value: bound });
  const cursor = svg("circle", { class: "cursor", r: 0 });

  const viewBox = `0 0 ${width} ${axis.bottom + CHART.bottom}`;
  const drawing = svg("svg", { viewBox, role: "img", "aria-label": label },
    drawValueAxis(axis, right),
    drawLayerAxis(layers, x, axis, right),
    drawFlags(flags.filter(({ layer }) => depths.has(layer)), x, axis, right),
    bound && svg("g", { class: "bound" },
      svg("line", { x1: axis.left, x2: right, y1: boundY, y2: boundY }),
      svg("text", { x: right, y: boundY - 5 }, "bound")),
    drawMarks(placed, pitch < 3 ? 1.25 : pitch < 10 ? 2 : 2.75),
    placed.filter(({ point }) => point.fault).map(({ x: cx, y: cy }) =>
      svg("circle", { class: "ring", cx, cy, r: 7 })),
    cursor);
  explainOnHover(drawing, (pointer) => {
    const found = nearest(placed, pointer);
    fill(cursor, found ? { cx: found.x, cy: found.y, r: 5 } : { r: 0 }, []);
    return found && [whereabouts(found.point.tensor), ...describe(found.point)];
  });
  return drawing;
}

// `plot` has:
//   points    {tensor, value, unchecked, fault}; a fault gets a ring
//   describe  gives a point's hover text
//   flags     {layer, phase, label}, to be marked with a line
//   layers, axis, a label for screen readers, and perhaps the value of a bound
// It is drawn at the width that it gets, so that its text keeps its size on a phone.
function chart(plot) {
  const frame = html("div", { class: "chart" });
  // With its height settled, drawing into it does not wake the observer again.
  frame.style.height = `${plot.axis.bottom + CHART.bottom}px`;
  new ResizeObserver(([{ contentRect: { width } }], observer) => {
    if (!frame.isConnected) observer.disconnect();
    else if (width > 0) refill(frame, drawChart(plot, Math.round(width)));
  }).observe(frame);
  return frame;
}

function legend(tensors) {
  const key = (text, mark) =>
    html("li", {}, svg("svg", { viewBox: "-8 -8 16 16", "aria-hidden": "true" }, mark), text);
  return html("ul", { class: "legend" },
    phasesOf(tensors).map((phase) => key(phaseName(phase),
      svg("path", { class: phaseName(phase), d: `M0 0${PHASE_MARKS.get(phase)(4)}` }))),
    tensors.some(({ audits }) => audits.some(isFault)) &&
      key("fault", svg("circle", { class: "ring", r: 6 })));
}
