// Where the difference between the sides comes from, for a run with --explain.

const MOST_FLIPPED_LAYERS = 5;

function contrastName({ kind, backend, against }) {
  if (kind === "CONTRAST_KIND_FP64") return `${backend} from fp64`;
  return `${kind === "CONTRAST_KIND_SWITCHED" ? "what if: " : ""}${backend} from ${against}`;
}

function distancesTable({ mode, batch }, step, contrasts) {
  const headings = [
    `step ${step}`, "logits", "gradients", "ReLUs flipped", "maxima flipped", "predictions changed",
  ];
  return figuresTable(`Distances in step ${step}`, headings, contrasts.map((contrast) => [
    contrastName(contrast),
    scientific(contrast.logits_relative_l2),
    mode === "MODE_TRAINING" || contrast.gradients_relative_l2 > 0
      ? scientific(contrast.gradients_relative_l2) : "–",
    grouped(contrast.flipped_relus),
    grouped(contrast.flipped_maxima),
    batch > 0 ? `${contrast.changed_predictions} of ${batch}` : "–",
  ]));
}

// The layers where flips make the gradients part the most.
function flipsTable({ backend, against, flips }) {
  const pair = `${backend} and ${against}`;
  if (flips.length === 0) return hint(`${pair} chose alike at every ReLU and every maximum.`);
  const jump = (layer) => (layer.gradient_out > 0 ? layer.gradient_out / layer.gradient_in : 0);
  const worst = [...flips].sort((a, b) => jump(b) - jump(a)).slice(0, MOST_FLIPPED_LAYERS);
  const headings =
    ["layer", "flipped", "from a tie / RMS", "gradient’s divergence", "of it at the flips"];
  return [
    hint(`${pair} chose differently in ${counted(flips.length, "layer")}. ` +
      "A flip reroutes a whole gradient."),
    figuresTable(`Flips between ${pair}`, headings, worst.map((layer) => [
      layer.layer,
      `${grouped(layer.flipped)} of ${grouped(layer.choices)}`,
      scientific(layer.margin),
      jump(layer) ? `${scientific(layer.gradient_in)} → ${scientific(layer.gradient_out)}` : "–",
      jump(layer) ? percent(layer.share) : "–",
    ])),
  ];
}

function explanationSection({ explanation, comparison }) {
  if (!explanation) return undefined;
  const { contrasts, gaps } = explanation;
  const firstAndLast = new Set([contrasts[0]?.step, contrasts.at(-1)?.step].filter(isPresent));
  return section("explanation", "Where the difference comes from",
    contrasts.length > 0 && hint("Distances are relative L2. None has a part in the verdict."),
    [...firstAndLast].map((step) => {
      const own = contrasts.filter((contrast) => contrast.step === step);
      return [
        distancesTable(comparison, step, own),
        own.filter(({ kind }) => kind === "CONTRAST_KIND_SIDES").map(flipsTable),
      ];
    }),
    gaps.map((gap) => html("p", {}, `Not tried: ${gap}`)));
}
