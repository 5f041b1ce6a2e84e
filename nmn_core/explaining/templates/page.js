const form = document.getElementById("filters");
const zoom = document.getElementById("zoom");
const traces = [...document.querySelectorAll(".trace")].map((element) => ({
  element,
  modules: element.dataset.modules.split(" "),
  text: [...element.querySelectorAll(".question, .answer, .expected, .about code, .ids bdi")]
    .map((part) => part.textContent.toLowerCase())
    .join("\n"),
}));

function filter() {
  const { verdict, module, blame, search, shown } = form.elements;
  const words = search.value.toLowerCase().split(/\s+/);
  for (const { element, modules, text } of traces) {
    element.hidden = !(
      (!verdict.value || element.dataset.verdict === verdict.value) &&
      (!module.value || modules.includes(module.value)) &&
      (!blame.value || element.dataset.blame === blame.value) &&
      words.every((word) => text.includes(word))
    );
  }
  const count = traces.filter(({ element }) => !element.hidden).length;
  shown.value = `${count} of ${traces.length} shown`;
  document.getElementById("nothing").hidden = count > 0;
}

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", ({ target }) => {
  if (target.name === "steps") traces.forEach(({ element }) => (element.open = target.checked));
  filter();
  scrollTo(0, Math.min(scrollY, document.querySelector("header").offsetHeight));
});
document.querySelector("main").addEventListener("click", ({ target }) => {
  const picture = target.closest(".picture");
  if (!picture) return;
  zoom.replaceChildren(picture.cloneNode(true));
  zoom.showModal();
});
zoom.addEventListener("click", () => zoom.close());
filter();
