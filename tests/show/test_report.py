import shutil
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest

from dpfm import DPFM, Counts, read
from tests.corpora import terms_of_office, with_filler
from tests.show.conftest import HOSTILE

pytestmark = pytest.mark.slow
BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)

# Pairs of visible pieces of text that cover each other, and whether the page scrolls sideways.
CROWDING = """() => {
  const boxes = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    const range = new Range();
    const clip = node.parentElement.closest(".clipped")?.getBoundingClientRect();
    range.selectNode(node);
    for (const { left, right, top, bottom } of range.getClientRects())
      boxes.push([node, left, Math.min(right, clip?.right ?? right), top,
                  Math.min(bottom, clip?.bottom ?? bottom)]);
  }
  const cover = (a, b) => Math.min(a[2], b[2]) - Math.max(a[1], b[1]) > 1 &&
                          Math.min(a[4], b[4]) - Math.max(a[3], b[3]) > 6;
  const pairs = boxes.flatMap((a, at) =>
    boxes.slice(0, at).filter((b) => a[0] !== b[0] && cover(a, b))
      .map((b) => [a[0].data, b[0].data]));
  return [pairs, document.documentElement.scrollWidth > innerWidth];
}"""


@pytest.fixture(scope="module")
def browser():
    if not BROWSER:
        pytest.skip("Chromium is not installed, so the report is not opened in a browser")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=BROWSER)


@pytest.fixture
def visit(browser, tmp_path):
    page, path, faults = browser.new_page(), tmp_path / "report.html", []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("request", lambda sent: sent.url.startswith(path.as_uri()) or faults.append(sent.url))

    def visit(model, *data, **options):
        model.report(path, *data, **options)
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    assert not faults


def arrives(page, heading):
    page.locator("h2", has_text=heading).wait_for()
    assert page.evaluate(CROWDING) == [[], False]
    assert page.locator("main img, main script").count() == 0


@pytest.mark.parametrize("width", [1366, 360])
def test_clicking_through(visit, named, corpus, width):
    page = visit(named, corpus, title=HOSTILE[0], row_names=True, row_text=[HOSTILE[1]] * 400)
    page.set_viewport_size({"width": width, "height": 768})
    assert page.title() == HOSTILE[0]
    arrives(page, "layer-2 meta-topic")
    page.click("#tabs >> text=Meta-topics")
    arrives(page, f"{named.layers_[1].active.sum()} meta-topics")
    meta_topic = int(named.layers_[1].prevalence.argmax())
    page.click(f".cards a[href='#/factor/1/{meta_topic}'] >> nth=0")
    arrives(page, f"Meta-topic {meta_topic}: {HOSTILE[1]}")

    page.click(".linked a >> nth=0")
    children = named.hierarchy().dropna(subset="parent").astype({"parent": int})
    children = children.query("layer == 0 and parent == @meta_topic")
    topic = children.factor[children.weight.idxmax()]
    arrives(page, f"Topic {topic}")
    page.locator(".whisker").first.wait_for()
    assert page.locator("[aria-pressed=true]").inner_text() == "By relevance"
    page.click("text=By weight")
    expected = [name for name, _ in named.top_features(15)[topic]]
    assert page.locator(".features th").all_text_contents() == expected
    assert page.locator(".whisker").count() == 15
    for text in ("coherence", "stability", "Classes", "patient-", HOSTILE[1]):
        assert text in page.inner_text("main")
    for button in page.locator("text=/Show .* more/").all():
        button.click()
    page.click(f".linked a[href='#/factor/1/{meta_topic}']")
    arrives(page, f"Meta-topic {meta_topic}")

    page.click("#tabs >> text=Fit")
    arrives(page, "The fit")
    assert page.locator("polyline").count() == 2 + 3 + 2


def test_searching_by_keyboard(visit, named):
    page, topic = visit(named), int(named.layers_[0].prevalence.argmax())
    word = named.top_features(1)[topic][0][0]
    page.keyboard.press("/")
    page.keyboard.insert_text(word.upper())
    arrives(page, "result")
    assert page.locator(f".entry[href='#/factor/0/{topic}'] mark", has_text=word).count()
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    arrives(page, "Topic ")
    assert page.evaluate("document.activeElement.tagName") == "H2"
    page.go_back()
    arrives(page, "result")


def test_one_layer_and_a_fit_too_short_to_judge(visit):
    X = np.random.default_rng(0).poisson(0.3, (200, 150))
    model = DPFM(100, max_iter=2, merge_duplicates=False).fit(X)
    page = visit(model)
    arrives(page, "topics")
    assert "cannot tell which topics are stable" in page.inner_text("main")
    page.click("text=Show more")
    assert page.locator(".entry").count() == model.layers_[0].active.sum() > 60
    page.click("#tabs >> text=Fit")
    arrives(page, "The fit")
    assert "too short" in page.inner_text(".warning")


@pytest.mark.filterwarnings("ignore:The limits")
def test_rows_enter_only_when_asked(tmp_path):
    texts = {f"patient-{at}": f"Cats AND dogs, secret{at}" for at in range(30)}
    counts, path = read(texts, keep_text=True), tmp_path / "report.html"
    model = DPFM(2, max_iter=10).fit(counts)
    for names, text in np.ndindex(2, 2):
        model.report(path, counts, row_names=bool(names), row_text=bool(text))
        page = path.read_text()
        assert ("patient-" in page, "secret" in page) == (names, text)


def test_quotes_are_marked_and_stay_text(visit, X):
    names = [f"word{at}" for at in range(X.shape[1])]
    model = DPFM((4, 2), max_iter=10, merge_duplicates=False).fit(X, feature_names=names)
    texts = [" ".join([HOSTILE[1], *np.take(names, row.nonzero())[0]]) for row in X.toarray()]
    counts = Counts(X, names, metadata=pd.DataFrame({"text": texts}))
    page = visit(model, counts, row_text=True)
    for layer in (0, 1):
        page.evaluate(f"location.hash = '#/factor/{layer}/0'")
        arrives(page, ["Topic 0", "Meta-topic 0"][layer])
        best = model.top_rows(counts, 0, layer=layer)
        assert page.locator(".typical div").all_text_contents() == best.quote.tolist()
        assert page.locator(".typical mark").all_text_contents() == best.words.sum() != []


def test_marking_by_keyboard(visit, named, tmp_path):
    model = deepcopy(named)
    topics = model.layers_[0]
    unnamed = topics.active & (topics.prevalence < topics.prevalence.max())
    first, second, third, fourth = np.flatnonzero(unnamed)[:4]
    page, text = visit(model), "a/<img src=x>"

    def mark(number, *keys, layer=0, name=""):
        page.evaluate(f"location.hash = '#/factor/{layer}/{number}'")
        page.locator("h2:focus", has_text=f"opic {number}").wait_for()
        page.keyboard.press("Tab")
        page.keyboard.type(name)
        for key in keys:
            page.keyboard.press(key)

    mark(first, name=text)
    mark(second, name=text)
    assert page.locator("text=Download the marks").is_disabled()
    page.press("text=Merge them", "Enter")
    assert f"to merge with {first}" in page.inner_text("h2") and text in page.inner_text("h2")
    mark(third, "Tab", "Tab", "Tab", "Enter")
    mark(fourth, "Tab", "End", "Tab", "Enter")
    assert "to merge" in page.inner_text("h2")
    page.reload()
    page.press("summary", "Enter")
    page.press(f"[aria-label^='Undo: Merge topic {fourth} ']", "Enter")
    assert "to merge" not in page.inner_text("h2") and page.locator("img").count() == 0
    parent = model.layers_[1].prevalence.argmax()
    mark(parent, "Control+a", "Delete", layer=1)
    with page.expect_download() as started:
        page.press("text=Download the marks", "Enter")
    started.value.save_as(tmp_path / "edits.json")

    model.apply_edits(tmp_path / "edits.json")
    (kept,) = (own for own in (first, second) if model.layers_[0].active[own])
    assert model.get_feature_names_out()[kept] == text
    assert model._posterior.dropped == (third,) and not model._posterior.given_name(1, parent)
    assert model.layers_[0].active.sum() == topics.active.sum() - 2
    page = visit(model)
    assert "Dropped 1 topic, which held" in page.inner_text("main")
    assert page.locator("#marks").is_hidden()


@pytest.mark.filterwarnings("ignore:The fit has not settled")
def test_weak_topics_are_folded_and_dropped_in_one_step(visit):
    model = DPFM(7, merge_duplicates=False).fit(with_filler())
    weak = model.summary().query("grade == 'weak'").topic
    page = visit(model)
    assert page.locator(".entry:visible").count() == 7 - len(weak) < 7
    page.click(".folded summary")
    page.click("text=Drop them all")
    assert sorted(page.evaluate("marks.drop")) == sorted(weak)


@pytest.mark.filterwarnings("ignore:The fit has not settled")
def test_a_topics_page_has_its_wording_and_offers_its_nearest_topic(visit):
    texts = ["tax income wages"] * 50 + ["tax levy duty"] * 50 + ["owl wren nest"] * 50
    model = DPFM(3, merge_duplicates=False).fit(read([f"{text} " * 9 for text in texts]))
    red, blue = model.largest_topics(read(["income wages", "levy duty"], like=model)).topic.tolist()
    page = visit(model.name_factors({blue: "levies"}))
    page.evaluate(f"location.hash = '#/factor/0/{red}'")
    arrives(page, f"Topic {red}")
    assert "levies" in page.inner_text(".nearest li")
    page.click(".nearest button")
    assert page.evaluate("marks.merge") == [[red, blue]]

    # Nine texts of one party have a word of their own, which is too few to show.
    X = terms_of_office()
    secretive = X.metadata.query("party == 'red' and text.str.contains('tax')").index[:9]
    texts = X.metadata.copy()
    texts.loc[secretive, "text"] += " secret" * 4
    X = read(texts)
    model = DPFM(3).fit(X)
    taxes = model.summary().query("words.str.contains('tax')").topic.item()
    page.goto("about:blank")
    page = visit(model, X, by="party")
    page.evaluate(f"location.hash = '#/factor/0/{taxes}'")
    arrives(page, f"Topic {taxes}")
    lines = page.locator(".wording tr").all_inner_texts()
    assert [line.split()[:2] for line in lines] == [["blue", "levy"], ["red", "tax0"]]
    assert model.wording(X, taxes, "party").query("feature == 'secret'").q_value.min() < 0.05
    assert "secret" not in page.inner_text(".wording")
