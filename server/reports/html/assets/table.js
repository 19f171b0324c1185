// The tensors of a step, to sort and to filter. Only one page of them is in the document.

const PAGE_ROWS = 25;

// NaN is the worst that a figure can be.
const severity = (value) => (Number.isNaN(Number(value)) ? Infinity : Number(value));

// A column has a `title`, a `cell` for each tensor, and the `key` that it sorts by. Tensors without
// a key come last in either direction.
function nameColumn(title, name) {
  return { title, key: name, isName: true, cell: (tensor) => html("td", {}, name(tensor) ?? "–") };
}

// `entry` finds a tensor's audit or divergence. `excuse` gives a word if its figure means nothing.
function figureColumn({ title, entry, field, format, excuse, describe }) {
  return {
    title,
    descendsFirst: true,
    key(tensor) {
      const found = entry(tensor);
      return found && !excuse(found) ? severity(found[field]) : undefined;
    },
    cell(tensor) {
      const found = entry(tensor);
      if (!found) return html("td", { class: "number hint" }, "–");
      const tone = excuse(found) ? "hint" : isFault(found) ? "fault" : "";
      const title = describe(found).filter(isPresent).join("\n");
      return html("td", { class: `number ${tone}`, title }, excuse(found) || format(found[field]));
    },
  };
}

function sideColumns(side) {
  const ratio = figureColumn({
    title: "error / bound",
    entry: ({ audits }) => audits[side],
    field: "ratio",
    format: figure,
    excuse: (audit) => isUnchecked(audit) && outcomeName(audit.outcome),
    describe: describeAudit,
  });
  const divergence = figureColumn({
    title: "divergence",
    entry: ({ divergences }) => divergences[side],
    field: "relative_l2",
    format: scientific,
    excuse: ({ noise }) => noise && "noise",
    describe: describeDivergence,
  });
  const implementation = nameColumn("implementation", ({ audits }) => audits[side]?.implementation);
  return side === 0 ? [ratio, implementation] : [ratio, divergence, implementation];
}

function tensorColumns() {
  return [
    {
      title: "#",
      key: ({ order }) => order,
      cell: ({ order }) => html("td", { class: "number hint" }, order),
    },
    nameColumn("layer", ({ layer }) => layer),
    nameColumn("op", ({ op }) => op),
    nameColumn("phase", ({ phase }) => phaseName(phase)),
    nameColumn("tensor", ({ tensor }) => tensor),
  ];
}

function sortedBy(column, descending, tensors) {
  // "block2" comes before "block10".
  const compare = column.isName
    ? new Intl.Collator("en", { numeric: true }).compare
    : (a, b) => (a > b) - (a < b);
  const keyed = tensors.map((tensor) => ({ tensor, key: column.key(tensor) }));
  const ranked = keyed.filter(({ key }) => key !== undefined);
  ranked.sort((a, b) => (descending ? -1 : 1) * compare(a.key, b.key));
  return ranked.concat(keyed.filter(({ key }) => key === undefined)).map(({ tensor }) => tensor);
}

class TensorTable {
  #columns;
  #headings;
  #tensors = [];
  #listed = [];
  #sortedColumn;
  #descending;
  #page = 0;

  #search = html("input", {
    type: "search",
    "aria-label": "Filter",
    placeholder: "Filter by layer, op, phase, tensor or implementation",
  });
  #body = html("tbody");
  #status = html("span", { role: "status" });
  #previous = button("Previous", () => this.#turnTo(this.#page - 1));
  #next = button("Next", () => this.#turnTo(this.#page + 1));

  constructor(report) {
    const groups = [tensorColumns(), ...report.sides.map((_, side) => sideColumns(side))];
    this.#columns = groups.flat();
    this.#headings = this.#columns.map((column) =>
      html("th", { scope: "col", class: !column.isName && "number" },
        button(column.title, () => this.#sortBy(column))));
    // The blamed side's worst results come first; in a pass, the step's own order holds.
    this.#sortedColumn = groups[(report.findings[0]?.side ?? -1) + 1][0];
    this.#descending = Boolean(this.#sortedColumn.descendsFirst);
    this.#search.addEventListener("input", () => this.#list());

    const sides = report.sides.map(({ backend }, side) =>
      html("th", { scope: "colgroup", colspan: groups[side + 1].length },
        `side ${side} `, code(backend)));
    this.node = html("div", {},
      html("div", { class: "controls" }, this.#search, this.#status, this.#previous, this.#next),
      scrolling("Tensors", html("table", {},
        groups.map((group) => html("colgroup", { span: group.length })),
        html("thead", {},
          html("tr", {}, html("td", { colspan: groups[0].length }), sides),
          html("tr", {}, this.#headings)),
        this.#body)));
  }

  // The filter and the order stay as they are.
  show(tensors) {
    this.#tensors = tensors;
    this.#list();
  }

  #sortBy(column) {
    const again = column === this.#sortedColumn;
    this.#descending = again ? !this.#descending : Boolean(column.descendsFirst);
    this.#sortedColumn = column;
    this.#list();
  }

  // A tensor is listed if each word of the filter is part of one of its names.
  #list() {
    const words = this.#search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const named = this.#columns.filter(({ isName }) => isName);
    const matching = this.#tensors.filter((tensor) =>
      words.every((word) => named.some(({ key }) => key(tensor)?.toLowerCase().includes(word))));
    this.#listed = sortedBy(this.#sortedColumn, this.#descending, matching);
    this.#columns.forEach((column, index) => {
      const direction = this.#descending ? "descending" : "ascending";
      const sort = column === this.#sortedColumn ? direction : "none";
      this.#headings[index].setAttribute("aria-sort", sort);
    });
    this.#turnTo(0);
  }

  #turnTo(page) {
    const total = this.#listed.length;
    const lastPage = Math.max(0, Math.ceil(total / PAGE_ROWS) - 1);
    this.#page = Math.max(0, Math.min(page, lastPage));
    const first = this.#page * PAGE_ROWS;
    const shown = this.#listed.slice(first, first + PAGE_ROWS);
    refill(this.#body, shown.map((tensor) =>
      html("tr", {}, this.#columns.map(({ cell }) => cell(tensor)))));
    this.#status.textContent = total === 0
      ? "No tensor matches"
      : `${grouped(first + 1)}–${grouped(first + shown.length)} of ${grouped(total)}`;
    // A button that is really disabled would lose the keyboard's focus.
    this.#previous.setAttribute("aria-disabled", this.#page === 0);
    this.#next.setAttribute("aria-disabled", this.#page === lastPage);
  }
}
