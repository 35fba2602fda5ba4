// The overview of one layer with what is below it, and the results of a search.

const NO_STRUCTURE =
  "Columns occur together no more than if they were dealt at random: " +
  "the fit found no structure beyond chance.";

// A circle with a factor's number, which is larger the more prevalent the factor is.
function disc(factor, isLink) {
  const attributes = { class: "disc", "--size": Math.sqrt(relativeSize(factor)) };
  if (isLink) {
    const features = leadingFeatures(factor, 5).join(", ");
    const description = `${capitalNoun(factor.layer)} ${factor.number}: ${features}`;
    attributes.href = address(factor);
    attributes.title = description;
    attributes["aria-label"] = description;
  }
  return html("div", { class: "hub" }, html(isLink ? "a" : "span", attributes, `${factor.number}`));
}

// A leaf of a tree: the child of a link, with its weight and its leading features.
function box({ child, weight }) {
  return html(
    "a",
    {
      class: child.layer > 0 ? "box meta" : "box",
      href: address(child),
      title: leadingFeatures(child, 10).join(", "),
      "--fill": `${100 * relativeSize(child)}%`,
    },
    html("span", { class: "quiet clipped" }, `${percent(weight)} · `, title(child)),
    html("span", { class: "clipped" }, listed(leadingFeatures(child, 6))),
  );
}

// A circle joined to at most `most` of its strongest children, and so on for `nLayers` layers down.
// Returns its node, and its height in leaves.
function branch(factor, nLayers, most) {
  const sound = factor.children.filter((link) => !link.child.isFoldable);
  const candidates = sound.length > 0 ? sound : factor.children;
  const links = candidates.slice(0, most).filter((link) => link.weight >= candidates[0].weight / 20);
  const twigs = links.map((link) => {
    if (nLayers > 1) return branch(link.child, nLayers - 1, 2);
    return { node: box(link), height: 1 };
  });
  const height = twigs.reduce((total, twig) => total + twig.height, 0);

  const middle = height / 2;
  const curves = [];
  let heightAbove = 0;
  for (const [index, twig] of twigs.entries()) {
    const end = heightAbove + twig.height / 2;
    const path = `M0 ${middle} C0.6 ${middle} 0.4 ${end} 1 ${end}`;
    curves.push(svg("path", { d: path, "stroke-width": 1 + 9 * links[index].weight }));
    heightAbove += twig.height;
  }

  const frame = { viewBox: `0 0 1 ${height}`, preserveAspectRatio: "none", "aria-hidden": true };
  const node = html(
    "div",
    { class: "branch" },
    disc(factor, true),
    svg("svg", { class: "fan", "--leaves": height, ...frame }, curves),
    html("div", { class: "twigs" }, twigs.map((twig) => twig.node)),
  );
  return { node, height };
}

// A card with a meta-topic's title and the tree below it.
function metaTopicCard(factor) {
  const tree = branch(factor, Math.min(factor.layer, 2), factor.layer > 1 ? 3 : 4).node;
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

// A card with a factor's title and the names of some of its features.
function entryCard(factor, names = leadingFeatures(factor, 8), isHighlighted = undefined) {
  return html(
    "a",
    { class: "panel entry", href: address(factor) },
    disc(factor, false),
    html(
      "div",
      {},
      html("strong", { class: "words" }, title(factor)),
      html("span", { class: "quiet" }, ` · ${percent(factor.prevalence)}`),
      html("div", { class: "words" }, listed(names, isHighlighted)),
    ),
  );
}

// How to read a layer's overview.
function overviewGuide(layer) {
  if (layer === 0) {
    return "Each topic is a group of features that occur together. Larger circles are more prevalent.";
  }
  return (
    `A circle is a group of ${noun(layer - 1)}s that occur together; a box shows a topic's ` +
    "part of it. The most distinctive come first. Larger circles and longer underlines are " +
    "more prevalent. Open any for more."
  );
}

// What the overview says of the factors' stability, or null if it has nothing to say.
function stabilityNote(layer) {
  if (model.fit.whyStabilityIsUnknown !== null) return model.fit.whyStabilityIsUnknown;
  const shown = [...model.layers[layer], ...model.layers[0]];
  if (!shown.some((factor) => factor.grade === "variable")) return null;
  return "The stable ones lead; other rows would cut those marked variable differently.";
}

function overviewHeader(layer) {
  let guide = overviewGuide(layer);
  const note = stabilityNote(layer);
  if (note !== null) guide += ` ${note}`;

  const sizes = [model.fit.size];
  const [nDropped, share] = model.dropped;
  if (nDropped > 0) {
    sizes.push(` Dropped ${counted(nDropped, "topic")}, which held ${percent(share)} of the tokens.`);
  }
  const count = counted(model.layers[layer].length, noun(layer));
  return html("div", {}, heading(count), quiet(guide), quiet(sizes));
}

// Orders meta-topics by their grades, and then with the most distinctive first.
function byDistinctiveness(left, right) {
  if (left.rank !== right.rank) return left.rank - right.rank;
  return right.divergence - left.divergence;
}

// The weak topics, folded away, with a button that drops them all. It is null if there are none.
function weakTopics() {
  const weak = model.layers[0].filter((topic) => topic.isFoldable);
  if (weak.length === 0) return null;
  const share = weak.reduce((total, topic) => total + topic.prevalence, 0);
  return html(
    "details",
    { class: "folded" },
    html("summary", {}, `${counted(weak.length, "weak topic")}, with ${percent(share)} of the tokens`),
    html(
      "div",
      { class: "controls" },
      markButton("Drop them all", () => markDrops(weak)),
      quiet("Their leading features hardly occur together. Any that you name or merge will stay."),
    ),
    paged(weak, entryCard, { class: "cards" }),
  );
}

function overview(layer) {
  const page = [overviewHeader(layer)];
  if (model.fit.hasStructure === false) page.push(warning(NO_STRUCTURE));
  const isUnfolded = (factor) => !factor.isFoldable;
  if (layer === 0) {
    page.push(paged(model.layers[0].filter(isUnfolded), entryCard, { class: "cards" }));
    return [...page, weakTopics()];
  }
  const metaTopics = model.layers[layer].toSorted(byDistinctiveness);
  page.push(paged(metaTopics, metaTopicCard, { class: layer > 1 ? "cards deep" : "cards" }));
  const below = model.layers[layer - 1].filter(isUnfolded);
  const orphans = below.filter((factor) => factor.parents.length === 0);
  if (orphans.length > 0) {
    page.push(html("h3", {}, "On their own"), paged(orphans, entryCard, { class: "cards" }));
  }
  return [...page, weakTopics()];
}

// A text without accents or capitals, as the search compares it.
const fold = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
const foldedFeatures = model.features.map(fold);

const searchedFeatures = (factor) => [...factor.heaviest, ...factor.relevant];

// How well a factor matches one word of a query: 0 if not at all, and most if its name has the word.
// Otherwise it is the weight of the heaviest feature that has it. An exact match counts for more.
function termScore(factor, term) {
  if (fold(nameOf(factor) ?? "").includes(term)) return 100;
  let best = 0;
  for (const [index, weight] of searchedFeatures(factor)) {
    if (foldedFeatures[index] === term) best = Math.max(best, 10 * weight);
    else if (foldedFeatures[index].includes(term)) best = Math.max(best, weight);
  }
  return best;
}

// Orders the matches of a search by layer, and then with the best first.
function byLayerAndScore(left, right) {
  if (left.factor.layer !== right.factor.layer) return left.factor.layer - right.factor.layer;
  return right.score - left.score;
}

// The page of the factors that have every word of the query.
function searchResults(query) {
  const terms = fold(query).split(/\s+/).filter((term) => term !== "");
  const hasTerm = (name) => terms.some((term) => fold(name).includes(term));
  const matches = [];
  for (const factor of model.layers.flat()) {
    const scores = terms.map((term) => termScore(factor, term));
    if (scores.includes(0)) continue;
    const searchedNames = searchedFeatures(factor).map(([index]) => model.features[index]);
    const matchingNames = searchedNames.filter(hasTerm).slice(0, 3);
    const names = [...new Set([...leadingFeatures(factor, 7), ...matchingNames])];
    matches.push({ factor, names, score: scores.reduce((total, score) => total + score) });
  }
  matches.sort(byLayerAndScore);

  const nSearched = model.layers[0][0].heaviest.length;
  return [
    html(
      "div",
      { role: "status" },
      heading(`${counted(matches.length, "result")} for `, isolated(query)),
      quiet(`The search covers each factor's name and its ${nSearched} heaviest features.`),
    ),
    paged(matches, ({ factor, names }) => entryCard(factor, names, hasTerm), { class: "cards" }),
  ];
}
