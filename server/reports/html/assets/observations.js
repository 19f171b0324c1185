// The 16-bit sums that were rounded early, the worst first. They have no part in the verdict.

const MOST_OBSERVATIONS_LISTED = 10;

function observationsSection({ observations, sides }) {
  if (observations.length === 0) return undefined;
  const rows = [...observations]
    .sort((a, b) => b.relative_error - a.relative_error)
    .map((observation) => [
      [`${observation.side} `, code(sides[observation.side].backend)],
      whereabouts(observation),
      code(observation.implementation),
      scientific(observation.relative_error),
    ]);
  const table = (label, some) =>
    plainTable(label, ["side", "result", "kernel", "relative error"], some, 3);
  const unlisted = rows.slice(MOST_OBSERVATIONS_LISTED);
  return section("observations", counted(rows.length, "observation"),
    hint("The library rounded these sums to 16 bits before they were complete. That cost at most " +
      "4 units of the format, so they fail a run only with ", code("--strict-sums"), "."),
    table("Observations", rows.slice(0, MOST_OBSERVATIONS_LISTED)),
    unlisted.length > 0 &&
      folded(`${grouped(unlisted.length)} more`, () => table("Further observations", unlisted)));
}
