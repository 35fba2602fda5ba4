// The header, and which view the address names. Views are links, so Back and bookmarks work.

const view = document.getElementById("view");
const search = document.getElementById("search");
const scrolled = new Map(); // where each view was left

function route() {
  const [, name, first, second] = location.hash.split("/");
  const factor = name === "factor" && byNumber[first]?.get(Number(second));
  if (factor) return [null, factorPage(factor)];
  if (name === "fit") return ["#/fit", fitPage()];
  if (name === "compare" && model.comparisons.length) return ["#/compare", comparePage(Number(first), Number(second))];
  const layer = name === "layer" && model.layers[first] ? Number(first) : depth - 1;
  return [`#/layer/${layer}`, overview(layer)];
}

function show(tab, contents) {
  for (const link of document.querySelectorAll("#tabs a")) {
    if (link.getAttribute("href") === tab) link.setAttribute("aria-current", "page");
    else link.removeAttribute("aria-current");
  }
  view.replaceChildren();
  filled(view, {}, contents);
}

// The query is kept with the history's entry, so that Back returns to the results.
function showCurrent() {
  search.value = history.state?.query ?? "";
  if (search.value.trim()) show(null, searchResults(search.value.trim()));
  else show(...route());
}

function navigated() {
  showCurrent();
  view.querySelector("h2").focus({ preventScroll: true });
  scrollTo(0, scrolled.get(location.hash) ?? 0);
}

function start() {
  document.title = document.getElementById("title").textContent = model.title;
  const sizes = model.layers.map((factors, layer) => counted(factors.length, noun(layer)));
  const shape = [counted(model.shape[0], "row"), counted(model.shape[1], "feature")];
  document.getElementById("facts").textContent = [...shape, ...sizes].join(" · ");
  const tabs = model.layers.map((_, layer) => html("a", { href: `#/layer/${layer}` }, layer > 1 ? `Layer ${layer}` : `${kind(layer)}s`));
  const fitLabel = model.fit.unsettled ? "Fit (unsettled)" : "Fit";
  tabs.reverse();
  if (model.comparisons.length) tabs.push(html("a", { href: "#/compare" }, "Compare"));
  document.getElementById("tabs").append(...tabs, html("a", { href: "#/fit" }, fitLabel));

  const sample = model.layers[0].flatMap((topic) => leadingFeatures(topic, 5));
  document.body.classList.toggle("long", sample.join("").length > 11 * sample.length);

  history.scrollRestoration = "manual";
  addEventListener("hashchange", navigated);
  addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (!link) return;
    scrolled.set(location.hash, scrollY);
    if (link.hash !== location.hash) return;
    history.replaceState(null, ""); // a link to the view under the results ends the search
    navigated();
  });
  search.addEventListener("input", () => {
    history.replaceState({ query: search.value }, "");
    showCurrent();
  });
  addEventListener("keydown", (event) => {
    if (event.target === search && event.key === "Enter") view.querySelector("a")?.focus();
    else if (!event.target.matches("input, select") && event.key === "/") search.focus();
    else return;
    event.preventDefault();
  });
  drawTray();
  showCurrent();
}

start();
