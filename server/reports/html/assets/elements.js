// Builds the page's elements. A string among the children becomes a text node, so a name from a
// user's model is never taken for markup.

const isPresent = (value) => value !== undefined && value !== null && value !== false;

// Children may be nested in arrays. What is absent or false is left out, and so is such an
// attribute: hence `condition && child`.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (isPresent(value)) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity).filter(isPresent)) node.append(child);
  return node;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function refill(node, ...children) {
  node.replaceChildren();
  fill(node, {}, children);
}

const code = (text) => html("code", {}, text);
const hint = (...children) => html("p", { class: "hint" }, children);

function section(id, title, ...children) {
  return html("section", { id }, html("h2", {}, title), children);
}

// Takes [term, description] pairs, and leaves out those with nothing to say.
function facts(pairs) {
  const said = pairs.filter(([, text]) => isPresent(text) && text.length !== 0);
  return html("dl", {}, said.map(([term, text]) =>
    html("div", {}, html("dt", {}, term), html("dd", {}, text))));
}

// A wide table scrolls on its own, also by keyboard.
function scrolling(label, table) {
  return html("div", { class: "scroll", role: "region", "aria-label": label, tabindex: 0 }, table);
}

// The columns from `firstFigure` on are set as numbers.
function plainTable(label, headings, rows, firstFigure = Infinity) {
  const line = (tag, cells) => html("tr", {}, cells.map((cell, column) =>
    html(tag, { class: column >= firstFigure && "number" }, cell)));
  return scrolling(label, html("table", {},
    html("thead", {}, line("th", headings)),
    html("tbody", {}, rows.map((row) => line("td", row)))));
}

// Its first column is a name, and the others are figures.
const figuresTable = (label, headings, rows) => plainTable(label, headings, rows, 1);

// `build` makes the content when it is first wanted, since a report may have thousands of findings.
function folded(summary, build, { open = false } = {}) {
  const details = html("details", { open: open && "" }, html("summary", {}, summary));
  const unfold = () => fill(details, {}, [build()]);
  if (open) unfold();
  else details.addEventListener("toggle", unfold, { once: true });
  return details;
}

// Takes [value, text] pairs.
function chooser(label, choices, chosen, onChange) {
  const select = html("select", { "aria-label": label }, choices.map(([value, text]) =>
    html("option", { value, selected: value === chosen && "" }, text)));
  select.addEventListener("change", () => onChange(select.value));
  return select;
}

function button(text, onClick) {
  const node = html("button", { type: "button" }, text);
  node.addEventListener("click", onClick);
  return node;
}

function commandLine(label, command, ...extras) {
  // Each word is a box, since a browser would break a line after the hyphens of a flag.
  const text = code(command.split(" ").map((word, index) =>
    [index > 0 && " ", html("span", {}, word)]));
  const copy = button("Copy", async () => {
    getSelection().selectAllChildren(text);
    try {
      await navigator.clipboard.writeText(command);
      copy.textContent = "Copied";
    } catch {
      // A page that came over plain HTTP has no navigator.clipboard.
      copy.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    setTimeout(() => (copy.textContent = "Copy"), 2000);
  });
  return html("div", { class: "command" },
    html("div", { class: "label" }, label, extras), html("div", { class: "line" }, text, copy));
}

const tooltip = html("div", { role: "tooltip", hidden: "" });

// `describe` gets a point in the units of `drawing`, and gives lines of text, or nothing.
function explainOnHover(drawing, describe) {
  const show = (event) => {
    const toDrawing = drawing.getScreenCTM().inverse();
    const lines = describe(new DOMPoint(event.clientX, event.clientY).matrixTransform(toDrawing));
    tooltip.hidden = !lines;
    if (!lines) return;
    refill(tooltip, lines.filter(isPresent).map((line) => html("div", {}, line)));
    const gap = 14;
    const room = document.documentElement.clientWidth - tooltip.offsetWidth - gap;
    const above = event.clientY - tooltip.offsetHeight - gap;
    tooltip.style.left = `${scrollX + Math.max(0, Math.min(event.clientX + gap, room))}px`;
    tooltip.style.top = `${scrollY + (above > 0 ? above : event.clientY + gap)}px`;
  };
  drawing.addEventListener("pointermove", show);
  drawing.addEventListener("pointerdown", show);
  // A finger leaves when it is lifted, which is before the text can be read.
  drawing.addEventListener("pointerleave", (event) => {
    if (event.pointerType !== "touch") tooltip.hidden = true;
  });
}
