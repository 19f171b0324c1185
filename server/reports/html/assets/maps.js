// Draws where the wrong elements of a finding's tensor lie.

const MAP = { left: 44, top: 6, right: 8, bottom: 22, longest: 160, shortest: 48, largestCell: 32 };

function axisNames({ phase, tensor, shape }) {
  const ofParameter = phase === "PHASE_BACKWARD_WEIGHTS" || phase === "PHASE_UPDATE";
  let names = ["sample", "channel", ...(shape.length === 3 ? ["position"] : ["height", "width"])];
  if (shape.length === 1) {
    names = ["channel"];
  } else if (ofParameter && tensor.startsWith("weight")) {
    names = ["output channel", "input channel", "kernel height", "kernel width"];
  } else if (ofParameter) {
    names = []; // A stored operand, whose axes may mean anything.
  }
  return shape.map((_, axis) => names[axis] ?? `axis ${axis}`);
}

// One axis of the tensor, divided into `cells`. An axis that it lacks has no name.
function mapAxis(finding, axis, cells) {
  const length = Number(finding.shape[axis] ?? 1);
  const name = axisNames(finding)[axis];
  const size = Math.max(name ? MAP.shortest : 24, Math.min(MAP.longest, cells * MAP.largestCell));
  const pitch = size / cells;
  const startOf = (cell) => Math.ceil((cell * length) / cells);
  return {
    name,
    length,
    size,
    pitch,
    worst: (Math.floor(((finding.worst_at[axis] ?? 0) * cells) / length) + 0.5) * pitch,
    // The first and the last coordinate, and where they lie.
    ends: !name ? [] : [...new Map([[0, pitch / 2], [length - 1, size - pitch / 2]])],
    describe(cell) {
      const [first, last] = [startOf(cell), startOf(cell + 1) - 1];
      return `${name} ${first === last ? first : `${first} to ${last}`}`;
    },
  };
}

// One wrong element among millions must still show. So no cell is very pale, and if there are only
// a few, they have an outline.
function drawCells(shares, columns, down, across) {
  const few = shares.filter((share) => share > 0).length <= shares.length / 50;
  return shares.map((share, cell) => share > 0 && svg("rect", {
    class: few ? "cell rare" : "cell",
    x: (cell % columns) * across.pitch,
    y: Math.floor(cell / columns) * down.pitch,
    width: across.pitch,
    height: down.pitch,
    style: `--strength: ${40 + 60 * share}%`,
  }));
}

function errorMap(finding, { axis, rows, columns, shares }) {
  let [down, across] = [mapAxis(finding, axis, rows), mapAxis(finding, axis + 1, columns)];
  // A single axis lies on its side, which leaves the shares in their order.
  if (!across.name) [down, across, rows, columns] = [across, down, columns, rows];
  const caption = [down.name && `${down.name} ↓`, `${across.name} →`]
    .filter(isPresent).join("  ");

  const width = MAP.left + across.size + MAP.right;
  const height = MAP.top + down.size + MAP.bottom;
  const viewBox = `${-MAP.left} ${-MAP.top} ${width} ${height}`;
  const label = `Wrong elements by ${[down.name, across.name].filter(isPresent).join(" and ")}`;
  const drawing = svg("svg", { viewBox, width, height, role: "img", "aria-label": label },
    svg("rect", { class: "ground", width: across.size, height: down.size }),
    drawCells(shares, columns, down, across),
    finding.worst_at.length > 0 &&
      svg("circle", { class: "worst", cx: across.worst, cy: down.worst, r: 6 }),
    down.ends.map(([index, y]) => svg("text", { class: "row", x: -7, y }, index)),
    across.ends.map(([index, x]) => svg("text", { class: "column", x, y: down.size + 16 }, index)));
  explainOnHover(drawing, ({ x, y }) => {
    const [row, column] = [Math.floor(y / down.pitch), Math.floor(x / across.pitch)];
    if (row < 0 || row >= rows || column < 0 || column >= columns) return undefined;
    const share = shares[row * columns + column];
    return [
      [down.name && down.describe(row), across.describe(column)].filter(isPresent).join(", "),
      share > 0 ? `${percent(share)} of the elements are wrong` : "no element is wrong",
    ];
  });
  return html("figure", { class: "map" }, html("figcaption", {}, caption), drawing);
}

function errorMaps(finding) {
  if (finding.maps.length === 0) return undefined;
  const elements = finding.shape.reduce((product, length) => product * length, 1);
  return html("div", { class: "maps" },
    html("h4", {}, `${grouped(finding.wrong_elements)} of ${counted(elements, "element")} wrong`),
    html("div", {}, finding.maps.map((map) => errorMap(finding, map))),
    hint("Stronger colour is a larger share.",
      finding.worst_at.length > 0 && " The ring is at the worst."));
}
