// The pages work without this. It adds the / key, and lets a threshold follow its slider.
addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input")) {
    event.preventDefault();
    document.getElementById("q").select();
  }
});

for (const form of document.querySelectorAll(".threshold")) {
  const slider = form.querySelector("input");
  slider.addEventListener("input", () => {
    const x = (400 * slider.value) / slider.max;
    const below = form.dataset.below === "1";
    for (const end of ["x1", "x2"]) form.querySelector("line").setAttribute(end, x);
    form.querySelector(".beyond").setAttribute("x", below ? 0 : x);
    form.querySelector(".beyond").setAttribute("width", below ? x : 400 - x);
    form.querySelector("output").textContent = slider.value;
    form.querySelector(".count").textContent = "Press Count for the exact figure.";
  });
}
