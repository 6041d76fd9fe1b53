// A click on a heading sorts its table. Numbers sort by value, and empty cells stay last.
const collator = new Intl.Collator(undefined, { numeric: true });

function compareCells(a, b, direction) {
  if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
  if (a.dataset.value && b.dataset.value) return direction * (a.dataset.value - b.dataset.value);
  return direction * collator.compare(a.textContent, b.textContent);
}

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    const body = heading.closest("table").tBodies[0];
    const cells = Array.from(body.rows, (row) => row.cells[heading.cellIndex]);
    cells.sort((a, b) => compareCells(a, b, direction));
    body.replaceChildren(); // removing rows one at a time takes quadratic time
    body.append(...cells.map((cell) => cell.parentElement));
  });
}

// Only expanded sections are printed, so one button expands or collapses them all.
const toggleButton = document.querySelector("#toggle-all");
toggleButton.addEventListener("click", () => {
  const open = toggleButton.textContent === "Open all";
  for (const section of document.querySelectorAll("details")) section.open = open;
  toggleButton.textContent = open ? "Close all" : "Open all";
});

for (const link of document.querySelectorAll("td a, #actions a")) {
  link.addEventListener("click", () => (document.querySelector(link.hash).open = true));
}

// A click on a box of a flame graph widens it to the whole graph.
for (const graph of document.querySelectorAll(".flames")) {
  graph.addEventListener("click", ({ target }) => {
    if (target === graph) return;
    graph.style.setProperty("--start", target.style.getPropertyValue("--left"));
    graph.style.setProperty("--span", target.style.getPropertyValue("--width"));
  });
}
