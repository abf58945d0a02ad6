// The pages work without this. It adds keys, and the sliders.
addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, select")) {
    event.preventDefault();
    document.getElementById("q").select();
  }
});

// A histogram is one stop for Tab, and the arrow keys go from bar to bar.
const ARROWS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };
for (const histogram of document.querySelectorAll(".bars")) {
  const bars = [...histogram.querySelectorAll("a")];
  bars.forEach((bar, place) => bar.setAttribute("tabindex", place ? -1 : 0));
  histogram.addEventListener("keydown", (event) => {
    const next = bars[bars.indexOf(event.target) + ARROWS[event.key]];
    if (next && !event.altKey && !event.metaKey) {
      event.preventDefault();
      event.target.setAttribute("tabindex", -1);
      next.setAttribute("tabindex", 0);
      next.focus();
    }
  });
}

// On a phone the form would push the documents off the screen.
if (matchMedia("(width < 45rem)").matches) document.querySelector(".narrowing")?.removeAttribute("open");

// Only a dropped document has a reason.
document.querySelector("select[name=reason]")?.addEventListener("change", ({ target }) => {
  if (target.value) target.form.elements.show.value = "dropped";
});

function draw(form, share) {
  const x = 400 * share;
  const below = form.dataset.below === "1";
  for (const end of ["x1", "x2"]) form.querySelector("line").setAttribute(end, x);
  form.querySelector(".beyond").setAttribute("x", below ? 0 : x);
  form.querySelector(".beyond").setAttribute("width", below ? x : 400 - x);
}

async function effectAt(address, value) {
  try {
    const reply = await fetch(`${address}&to=${encodeURIComponent(value)}`);
    if (reply.ok) return await reply.text();
  } catch {
    // The explorer has stopped, which the next page will say.
  }
  return "<p class='note'>It could not be counted. Press Count to see why.</p>";
}

for (const form of document.querySelectorAll(".threshold")) {
  const [slider, field] = form.querySelectorAll("input");
  const edges = JSON.parse(form.dataset.edges);
  const effect = form.querySelector(".effect");
  let waiting;
  slider.hidden = false;
  slider.addEventListener("input", () => {
    const value = edges[slider.value];
    field.value = value;
    slider.setAttribute("aria-valuetext", value);
    draw(form, slider.value / slider.max);
    effect.setAttribute("aria-busy", "true");
    clearTimeout(waiting);
    waiting = setTimeout(async () => {
      const html = await effectAt(form.dataset.effect, value);
      if (value === edges[slider.value]) {
        effect.innerHTML = html;
        effect.removeAttribute("aria-busy");
        const address = new URL(location);
        address.searchParams.set(field.name, value);
        history.replaceState(null, "", address);
      }
    }, 150);
  });
}
