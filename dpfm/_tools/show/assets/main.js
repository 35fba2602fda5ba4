// The header, and which view the address names. Views are links, so Back and bookmarks work.

const view = document.getElementById("view");
const search = document.getElementById("search");
const scrollPositions = new Map(); // where each view was left

// The view that the address names, as [the address of its tab or null, its contents].
function route() {
  const [, name, first, second] = location.hash.split("/");
  if (name === "factor") {
    const factor = byNumber[first]?.get(Number(second));
    if (factor) return [null, factorPage(factor)];
  }
  if (name === "fit") return ["#/fit", fitPage()];
  if (name === "compare" && model.comparisons.length > 0) {
    return ["#/compare", comparePage(Number(first), Number(second))];
  }
  const layer = name === "layer" && model.layers[first] ? Number(first) : depth - 1;
  return [`#/layer/${layer}`, overview(layer)];
}

// Puts the contents in the view, and marks the tab with this address as the current one.
function show(tabAddress, contents) {
  for (const link of document.querySelectorAll("#tabs a")) {
    if (link.getAttribute("href") === tabAddress) link.setAttribute("aria-current", "page");
    else link.removeAttribute("aria-current");
  }
  view.replaceChildren();
  filled(view, {}, contents);
}

// Shows the results of the search, or without a query, the view that the address names. The query
// is kept with the history's entry, so that Back returns to the results.
function showCurrent() {
  search.value = history.state?.query ?? "";
  const query = search.value.trim();
  if (query) show(null, searchResults(query));
  else show(...route());
}

function onNavigation() {
  showCurrent();
  view.querySelector("h2").focus({ preventScroll: true });
  scrollTo(0, scrollPositions.get(location.hash) ?? 0);
}

function onClick(event) {
  const link = event.target.closest("a");
  if (!link) return;
  scrollPositions.set(location.hash, scrollY);
  if (link.hash !== location.hash) return;
  history.replaceState(null, ""); // a link to the view under the results ends the search
  onNavigation();
}

function onSearchInput() {
  history.replaceState({ query: search.value }, "");
  showCurrent();
}

function onKeyDown(event) {
  if (event.target === search && event.key === "Enter") {
    view.querySelector("a")?.focus();
    event.preventDefault();
  } else if (!event.target.matches("input, select") && event.key === "/") {
    search.focus();
    event.preventDefault();
  }
}

function drawHeader() {
  document.title = model.title;
  document.getElementById("title").textContent = model.title;

  const [nRows, nColumns] = model.shape;
  const sizes = model.layers.map((factors, layer) => counted(factors.length, noun(layer)));
  const facts = [counted(nRows, "row"), counted(nColumns, "feature"), ...sizes];
  document.getElementById("facts").textContent = facts.join(" · ");

  const tabs = document.getElementById("tabs");
  const addTab = (href, label) => tabs.append(html("a", { href }, label));
  for (let layer = depth - 1; layer >= 0; layer--) {
    addTab(`#/layer/${layer}`, layer > 1 ? `Layer ${layer}` : `${capitalNoun(layer)}s`);
  }
  if (model.comparisons.length > 0) addTab("#/compare", "Compare");
  addTab("#/fit", model.fit.unsettled ? "Fit (unsettled)" : "Fit");
}

// Whether the topics' leading features have more than 11 characters on average.
function hasLongNames() {
  const names = model.layers[0].flatMap((topic) => leadingFeatures(topic, 5));
  return names.join("").length > 11 * names.length;
}

function start() {
  drawHeader();
  document.body.classList.toggle("long", hasLongNames());
  history.scrollRestoration = "manual";
  addEventListener("hashchange", onNavigation);
  addEventListener("click", onClick);
  addEventListener("keydown", onKeyDown);
  search.addEventListener("input", onSearchInput);
  drawTray();
  showCurrent();
}

start();
