// The overview of one layer with what is below it, and the results of a search.

const NO_STRUCTURE = "Columns occur together no more than if they were dealt at random: the fit found no structure beyond chance.";

function disc(factor, isLink) {
  const label = `${kind(factor.layer)} ${factor.number}`;
  const description = `${label}: ${leadingFeatures(factor, 5).join(", ")}`;
  const link = isLink ? { href: address(factor), title: description, "aria-label": description } : {};
  const attributes = { class: "disc", "--size": Math.sqrt(relativeSize(factor)), ...link };
  return html("div", { class: "hub" }, html(isLink ? "a" : "span", attributes, `${factor.number}`));
}

function box({ child, weight }) {
  return html(
    "a",
    {
      class: child.layer ? "box meta" : "box",
      href: address(child),
      title: leadingFeatures(child, 10).join(", "),
      "--fill": `${100 * relativeSize(child)}%`,
    },
    html("span", { class: "quiet clipped" }, `${percent(weight)} · `, title(child)),
    html("span", { class: "clipped" }, listed(leadingFeatures(child, 6))),
  );
}

// A circle joined to its strongest children, `levels` layers down. Returns it and its height in rows.
function branch(factor, levels, most) {
  const strongest = factor.children.slice(0, most).filter((link) => link.weight >= factor.children[0].weight / 20);
  const links = strongest.toSorted((left, right) => left.child.doubtful - right.child.doubtful);
  const twigs = links.map((link) => (levels > 1 ? branch(link.child, levels - 1, 2) : [box(link), 1]));
  const leaves = twigs.reduce((total, [, height]) => total + height, 0);
  let above = 0;
  const curves = links.map((link, at) => {
    const end = above + twigs[at][1] / 2;
    above += twigs[at][1];
    const d = `M0 ${leaves / 2} C0.6 ${leaves / 2} 0.4 ${end} 1 ${end}`;
    return svg("path", { d, "stroke-width": 1 + 9 * link.weight });
  });
  const frame = { viewBox: `0 0 1 ${leaves}`, preserveAspectRatio: "none", "aria-hidden": true };
  const node = html(
    "div",
    { class: "branch" },
    disc(factor, true),
    svg("svg", { class: "fan", "--leaves": leaves, ...frame }, curves),
    html("div", { class: "twigs" }, twigs.map(([twig]) => twig)),
  );
  return [node, leaves];
}

function metaTopicCard(factor) {
  const tree = branch(factor, Math.min(factor.layer, 2), factor.layer > 1 ? 3 : 4)[0];
  tree.querySelector(".disc").tabIndex = -1; // the card's heading leads to the same place
  return panel(
    html(
      "a",
      { class: "clipped", href: address(factor) },
      html("strong", {}, title(factor)),
      html("span", { class: "quiet" }, ` · ${percent(factor.prevalence)}`),
      html("span", { class: "quiet words" }, listed(leadingFeatures(factor, 5))),
    ),
    tree,
  );
}

function entryCard(factor, names = leadingFeatures(factor, 8), isMarked = undefined) {
  return html(
    "a",
    { class: "panel entry", href: address(factor) },
    disc(factor, false),
    html(
      "div",
      {},
      html("strong", { class: "words" }, title(factor)),
      html("span", { class: "quiet" }, ` · ${percent(factor.prevalence)}`),
      html("div", { class: "words" }, listed(names, isMarked)),
    ),
  );
}

function droppedNote() {
  const [number, share] = model.dropped;
  return number > 0 && ` Dropped ${counted(number, "topic")}, which held ${percent(share)} of the tokens.`;
}

function overview(layer) {
  const themesFirst = (left, right) => left.doubtful - right.doubtful || right.divergence - left.divergence;
  const factors = layer ? model.layers[layer].toSorted(themesFirst) : model.layers[layer];
  const guide = layer
    ? `A circle is a group of ${noun(layer - 1)}s that occur together; a box shows a topic's weight ` +
      "in it. The most distinctive come first. Larger circles and longer underlines are more prevalent. Open any for more."
    : "Each topic is a group of features that occur together. Larger circles are more prevalent.";
  const draw = layer ? metaTopicCard : (factor) => entryCard(factor);
  const alone = layer ? model.layers[layer - 1].filter((factor) => !factor.parents.length) : [];
  const hasDoubts = factors.concat(model.layers[0]).some((factor) => factor.doubtful && "stability" in factor);
  const marks = hasDoubts ? "The stable ones lead; those marked doubtful seldom come back from other rows." : "";
  const doubts = ` ${model.fit.whyStabilityIsUnknown ?? marks}`.trimEnd();
  return [
    html("div", {}, heading(counted(factors.length, noun(layer))), quiet(guide + doubts), quiet(model.fit.size, droppedNote())),
    model.fit.hasStructure === false && html("p", { class: "warning" }, NO_STRUCTURE),
    paged(factors, draw, { class: layer > 1 ? "cards deep" : "cards" }),
    alone.length > 0 && html("h3", {}, "On their own"),
    alone.length > 0 && paged(alone, (factor) => entryCard(factor), { class: "cards" }),
  ];
}

const fold = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
const foldedFeatures = model.features.map(fold);

// Factors that have every word of the query, heaviest first. An exact match counts for more.
function searchResults(query) {
  const terms = fold(query).split(/\s+/).filter((term) => term);
  const isMarked = (name) => terms.some((term) => fold(name).includes(term));
  const found = model.layers.flat().flatMap((factor) => {
    const features = [...factor.heaviest, ...factor.relevant];
    const scores = terms.map((term) => {
      if (fold(nameOf(factor) ?? "").includes(term)) return 100;
      const holding = features.filter(([at]) => foldedFeatures[at].includes(term));
      return Math.max(0, ...holding.map(([at, weight]) => weight * (foldedFeatures[at] === term ? 10 : 1)));
    });
    if (scores.includes(0)) return [];
    const marked = features.map(([at]) => model.features[at]).filter(isMarked).slice(0, 3);
    const names = [...new Set([...leadingFeatures(factor, 7), ...marked])];
    return [{ factor, names, score: scores.reduce((total, score) => total + score) }];
  });
  found.sort((left, right) => left.factor.layer - right.factor.layer || right.score - left.score);
  const scope = `The search covers each factor's name and its ${model.layers[0][0].heaviest.length} heaviest features.`;
  return [
    html("div", { role: "status" }, heading(`${counted(found.length, "result")} for `, html("bdi", {}, query)), quiet(scope)),
    paged(found, ({ factor, names }) => entryCard(factor, names, isMarked), { class: "cards" }),
  ];
}
