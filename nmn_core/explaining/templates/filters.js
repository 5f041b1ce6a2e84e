const form = document.getElementById("filters");
const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });
const wordsOf = (text) => [...segmenter.segment(text)].filter((each) => each.isWordLike).map((each) => each.segment);
const textsOf = (element, parts) => [...element.querySelectorAll(parts)].map((each) => each.textContent.toLowerCase());
const traces = [...document.querySelectorAll(".trace")].map((element) => ({
  element,
  unit: element.closest(".pair") ?? element,
  modules: element.dataset.modules.split(" "),
  ids: textsOf(element, ".ids bdi"),
  words: new Set(wordsOf(textsOf(element, ".question, .answer, .expected, .about code").join("\n"))),
}));
const units = [...new Set(traces.map((each) => each.unit))];
const FILTERS = ["verdict", "module", "blame", "search"];

// Whole words and whole ids only, so that "man" does not find "woman", nor test-1 test-10.
function isFound({ ids, words }, search) {
  const whole = search.trim().toLowerCase();
  return ids.includes(whole) || whole.split(/\s+/).every((term) => ids.includes(term) || wordsOf(term).every((word) => words.has(word)));
}

function fitting({ verdict, module, blame, search }) {
  const fits = (trace) =>
    (!verdict || trace.unit.dataset.verdict === verdict) &&
    (!module || trace.modules.includes(module)) &&
    (!blame || trace.element.dataset.blame === blame) &&
    (!search || trace.found);
  return new Set(traces.filter(fits).map((each) => each.unit));
}

function chosen() {
  return Object.fromEntries(FILTERS.map((name) => [name, form.elements[name].value]));
}

// Each count says how many would show if that choice were made, with the other filters as they are.
function filter() {
  const filters = chosen();
  for (const trace of traces) trace.found = isFound(trace, filters.search);
  const shown = fitting(filters);
  for (const unit of units) unit.hidden = !shown.has(unit);
  for (const input of form.querySelectorAll("[name=verdict]")) {
    input.nextElementSibling.textContent = fitting({ ...filters, verdict: input.value }).size;
  }
  for (const option of form.querySelectorAll("option:not([value=''])")) {
    option.textContent = `${option.value} (${fitting({ ...filters, [option.parentElement.name]: option.value }).size})`;
  }
  form.elements.shown.value = `${shown.size} of ${units.length} shown`;
  document.getElementById("nothing").hidden = shown.size > 0;
}

function showSteps() {
  const top = form.getBoundingClientRect().bottom;
  const first = units.find((unit) => !unit.hidden && unit.getBoundingClientRect().bottom > Math.max(top, 0) + 5);
  const before = Math.max(first?.getBoundingClientRect().top ?? 0, top);
  for (const { element } of traces) element.open = form.elements.steps.checked;
  if (first && scrollY) keepAt(first, before);
}

// Traces get their true height only when they come into view, which moves what follows them.
function keepAt(element, top, frames = 5) {
  scrollBy(0, element.getBoundingClientRect().top - top);
  if (frames) requestAnimationFrame(() => keepAt(element, top, frames - 1));
}

function writeAddress() {
  const fields = Object.entries({ ...chosen(), steps: form.elements.steps.checked ? "" : "hidden" });
  history.replaceState(null, "", `#${new URLSearchParams(fields.filter(([, value]) => value))}`);
}

function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  form.reset();
  for (const name of FILTERS) if (fields.has(name)) form.elements[name].value = fields.get(name);
  form.elements.steps.checked = !fields.has("steps");
  filter();
  for (const { element } of traces) {
    element.open = form.elements.steps.checked;
    element.classList.toggle("linked", element.dataset.id === fields.get("question"));
  }
  const linked = document.querySelector(".linked");
  if (linked) keepAt(linked, form.offsetHeight + 8);
}

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", ({ target }) => {
  if (target.name === "steps") {
    showSteps();
  } else {
    filter();
    scrollTo(0, Math.min(scrollY, document.querySelector("header").offsetHeight));
  }
  writeAddress();
});
addEventListener("hashchange", readAddress);
readAddress();
