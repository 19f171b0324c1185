// The form for a new comparison: its dropped files, its sides, and its refusals.
"use strict";

const form = document.getElementById("comparison");
const copyOf = (selector) => document.querySelector(selector).content.cloneNode(true);

function sizeOf(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toPrecision(3))} ${["bytes", "KiB", "MiB", "GiB"][power]}`;
}

// Refusals

// An empty message takes the refusal away.
function showRefusal(field, message) {
  field.querySelector(":scope > .refusal").textContent = message;
  const control = field.querySelector("input, select, textarea");
  if (control) control.ariaInvalid = message ? true : null;
}

function showRefusals(refusals) {
  const fields = [...form.querySelectorAll("[data-field]")];
  for (const field of fields) showRefusal(field, "");
  for (const [name, message] of Object.entries(refusals)) {
    const field = fields.find(({ dataset }) => dataset.field === name) ?? fields.at(-1);
    showRefusal(field, message);
    field.closest("details")?.setAttribute("open", "");
  }
  const first = form.querySelector(".refusal:not(:empty)")?.parentNode;
  first?.querySelector(":is(input, select, textarea, button):enabled").focus();
  first?.scrollIntoView({ block: "nearest" });
}

form.addEventListener("input", ({ target }) => showRefusal(target.closest("[data-field]"), ""));

// Files. Each is uploaded as soon as it is dropped.

const pathOf = (file) => file.fullPath || file.webkitRelativePath || file.name;
const isBusy = ({ status }) => status !== Dropzone.SUCCESS && status !== Dropzone.ERROR;
const totalSize = (files) => files.reduce((sum, { size }) => sum + size, 0);

function whyNotAccepted(file, zone) {
  const { uploadLimit, mostFiles } = form.dataset;
  const others = zones.flatMap((each) => each.getAcceptedFiles());
  if (file.size === 0) return "it is empty";
  if (totalSize(others) + file.size > uploadLimit) {
    return `past the server’s --upload-limit of ${sizeOf(uploadLimit)}`;
  }
  if (zone.getAcceptedFiles().length >= mostFiles) return `more than ${mostFiles} files`;
}

function describeFile(file, hasPhotos) {
  if (file.problem) return file.problem;
  if (isBusy(file)) return `${Math.round(file.upload.progress)}%`;
  return hasPhotos && !file.answer.is_photo ? "not a photo" : sizeOf(file.size);
}

function showFiles(zone) {
  const { field, files } = zone;
  const hasPhotos = files.some(({ answer }) => answer?.is_photo);
  for (const file of files) {
    const state = file.row.querySelector(".state");
    const text = describeFile(file, hasPhotos);
    if (state.textContent !== text) state.textContent = text;
    state.classList.toggle("refusal", Boolean(file.problem));
  }
  const tally = field.querySelector(".tally");
  tally.hidden = files.length < 2;
  tally.firstChild.textContent = `${files.length} files, ${sizeOf(totalSize(files))}`;
  // The files take the place of a name.
  const named = field.querySelector("[name]");
  named.disabled = named.hidden = files.length > 0;
}

function addRow(zone, file) {
  // A model that was exported again replaces the earlier one. Two photos may just share a name.
  const twin = zone.files.find((other) => other !== file && pathOf(other) === pathOf(file));
  if (twin && zone.field.dataset.field !== "data") zone.removeFile(twin);
  file.row = copyOf("#file").firstElementChild;
  file.row.querySelector(".name").textContent = pathOf(file);
  const remove = file.row.querySelector("button");
  remove.ariaLabel = `Remove ${pathOf(file)}`;
  remove.addEventListener("click", () => {
    zone.removeFile(file);
    zone.field.querySelector(".choose").focus();
  });
  zone.field.querySelector(".files").append(file.row);
}

function makeZone(field) {
  const choose = field.querySelector(".choose");
  const zone = new Dropzone(field, {
    url: new URL("uploads", site.root).href,
    headers: site.headers,
    clickable: choose,
    previewsContainer: false,
    createImageThumbnails: false,
    maxFilesize: null,
    timeout: 0,
    accept: (file, done) => done(whyNotAccepted(file, zone)),
  });
  zone.field = field;
  // The body is the file alone, so that the server knows its size before it stores any of it.
  zone.submitRequest = (request, _, [file]) => request.send(file);

  let frame;
  const redraw = () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(() => showFiles(zone));
  };
  zone.on("addedfile", (file) => addRow(zone, file));
  zone.on("removedfile", (file) => file.row.remove());
  zone.on("success", (file, answer) => (file.answer = answer));
  zone.on("error", (file, message, request) => {
    file.problem = request?.status === 0 ? site.UNREACHABLE : message;
  });
  for (const event of ["addedfile", "removedfile"]) zone.on(event, () => showRefusal(field, ""));
  for (const event of ["addedfile", "removedfile", "uploadprogress", "complete"]) {
    zone.on(event, redraw);
  }

  field.querySelector(".tally button").addEventListener("click", () => {
    zone.removeAllFiles(true);
    choose.focus();
  });
  field.querySelector(".choose-folder")?.addEventListener("click", () => {
    const picker = Object.assign(document.createElement("input"), { type: "file", webkitdirectory: true });
    picker.addEventListener("change", () => {
      for (const file of picker.files) {
        if (!pathOf(file).includes("/.")) zone.addFile(file);
      }
    });
    picker.click();
  });
  return zone;
}

Dropzone.autoDiscover = false;
const zones = [...form.querySelectorAll("[data-files-name]")].map(makeZone);

// A browser would leave the form to open a file that is dropped beside a field.
for (const name of ["dragover", "drop"]) {
  addEventListener(name, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    event.dataTransfer.dropEffect = "none";
  });
}

// Sides. Each is sent as `name:key=value,...`.

function makeSide(row, side) {
  row.replaceChildren(copyOf("#side"));
  const [backend, keys, sent] = ["select", ".fields", "[name]"].map((part) => row.querySelector(part));
  const controls = () => [...keys.querySelectorAll("[data-key]")];
  const showKeys = () => {
    const template = document.querySelector(`[data-keys-of="${CSS.escape(backend.value)}"]`);
    keys.replaceChildren(template?.content.cloneNode(true) ?? "");
  };
  const compose = () => {
    const options = controls().filter(({ value }) => value.trim())
      .map(({ dataset, value }) => `${dataset.key}=${value.trim()}`).join(",");
    row.querySelector("summary code").textContent = options;
    sent.value = backend.value + (options && `:${options}`);
  };
  const [, name, options] = side.match(/^([^:]*):?(.*)$/s);
  backend.value = name;
  if (backend.value !== name) backend.add(new Option(name, name, true, true));
  showKeys();
  for (const option of options.split(",")) {
    const control = controls().find(({ dataset }) => option.startsWith(`${dataset.key}=`));
    if (control) control.value = option.slice(option.indexOf("=") + 1);
  }
  // A link's side is shown and sent as it is written until it is edited, so a mistake is refused.
  row.querySelector("summary code").textContent = options;
  sent.value = side;
  backend.addEventListener("input", showKeys);
  row.addEventListener("input", compose);
  row.querySelector(":scope > button").addEventListener("click", () => {
    row.remove();
    addSide.focus();
  });
}

const sides = document.getElementById("sides");
const addSide = document.getElementById("add-side");
for (const row of sides.children) makeSide(row, row.dataset.side);
addSide.addEventListener("click", () => {
  const row = sides.appendChild(document.createElement("li"));
  makeSide(row, sides.querySelector("select")?.value ?? "onednn");
  showRefusal(sides.parentNode, "");
  row.querySelector("select").focus();
});

// Submitting

const submit = form.querySelector(".submit button");

function setStage(text) {
  document.getElementById("stage").textContent = text;
  submit.ariaDisabled = text ? true : null;
}

async function send() {
  setStage("Waiting for the uploads…");
  while (zones.some(({ files }) => files.some(isBusy))) {
    await new Promise((resolve) => setTimeout(resolve, 100));
  }
  // With no side at all, the server would take its default.
  const refusals = sides.children.length < 2 ? { backend: "a comparison has at least 2 sides" } : {};
  const body = new URLSearchParams(new FormData(form));
  for (const { field, files } of zones) {
    for (const file of files) {
      if (file.problem) refusals[field.dataset.field] ??= `${pathOf(file)}: ${file.problem}`;
      else body.append(field.dataset.filesName, `${file.answer.upload} ${pathOf(file)}`);
    }
  }
  if (Object.keys(refusals).length > 0) return refusals;
  setStage("Checking the model and the data…");
  return site.post("new", body);
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (submit.ariaDisabled) return;
  const refusals = await send();
  if (!refusals) return;
  setStage("");
  showRefusals(refusals);
});

// The back button may restore the form as it was left.
addEventListener("pageshow", () => setStage(""));
