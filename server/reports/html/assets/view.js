// Puts the page together. The scripts of this folder are joined into one, in the order of their
// names, so this one runs when all the others have been read.

// `page` has the `report`, the `command` that repeats it, whether a service `served` it, and
// `reproducersDropped`.
function showPage(page) {
  const { report, command } = page;
  const { charts, table } = stepSections(report);
  document.title = `${report.headline.word.toUpperCase()}: ${subjectOf(report)} – zooparity`;
  document.body.append(html("main", {},
    heading(page),
    findingsSection(page),
    observationsSection(report),
    hostsSection(report),
    command !== "" && html("section", { id: "repeat" }, commandLine("To repeat the run", command)),
    charts,
    sidesSection(report),
    explanationSection(report),
    report.notes.length > 0 &&
      section("notes", "Notes", html("ul", {}, report.notes.map((note) => html("li", {}, note)))),
    table,
    html("footer", {}, `zooparity ${report.zooparity_version}`,
      report.inputs_digest !== "" && [", inputs digest ", code(report.inputs_digest)]),
  ), tooltip);
}

showPage(JSON.parse(document.getElementById("data").textContent));
