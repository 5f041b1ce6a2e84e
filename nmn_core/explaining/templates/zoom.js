const zoom = document.getElementById("zoom");
const reading = document.getElementById("reading");

function enlarge(picture) {
  const copy = picture.cloneNode(true);
  copy.removeAttribute("tabindex");
  copy.setAttribute("role", "group");
  const spots = copy.querySelectorAll(".spot");
  for (const spot of spots) spot.tabIndex = 0;
  const parts = [picture.closest(".trace").querySelector(".question"), ...picture.closest(".step").querySelectorAll(".name, .value, .teacher")];
  document.getElementById("caption").textContent = parts.map((part) => part.innerText.replace(/\s+/g, " ").trim()).join(" · ");
  document.getElementById("enlarged").replaceChildren(copy);
  reading.textContent = spots.length ? "Point at a box or cell, tap it or press Tab to read it." : "";
  zoom.showModal();
}

function read({ target }) {
  if (!target.matches(".spot")) return;
  zoom.querySelector(".read")?.classList.remove("read");
  target.classList.add("read");
  reading.textContent = target.textContent;
}

for (const picture of document.querySelectorAll("main .picture")) {
  picture.tabIndex = 0;
  picture.setAttribute("role", "button");
  picture.addEventListener("click", () => enlarge(picture));
  picture.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    enlarge(picture);
  });
}
for (const moment of ["pointerover", "click", "focusin"]) zoom.addEventListener(moment, read);
zoom.addEventListener("click", ({ target }) => target === zoom && zoom.close());
