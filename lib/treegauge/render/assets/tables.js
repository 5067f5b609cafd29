// Sorts tables, copies rules and folds the tree. Without scripts, the controls for these stay hidden.
for (const control of document.querySelectorAll(".scripted")) control.hidden = false;

const collator = new Intl.Collator("en", { numeric: true });
const numberIn = (text) => Number.parseFloat(text.replaceAll(",", ""));

function sortBy(heading) {
  const table = heading.closest("table");
  const isWords = heading.classList.contains("words");
  const descends = heading.ariaSort ? heading.ariaSort === "ascending" : !isWords;
  const text = (row) => row.cells[heading.cellIndex].textContent.trim();
  const compare = isWords ? collator.compare : (a, b) => numberIn(a) - numberIn(b);
  // Cells without a figure go last in both directions.
  const { known = [], absent = [] } = Object.groupBy(table.tBodies[0].rows, (row) =>
    isWords || Number.isFinite(numberIn(text(row))) ? "known" : "absent",
  );
  known.sort((a, b) => (descends ? -1 : 1) * compare(text(a), text(b)));
  table.tBodies[0].append(...known, ...absent);
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = descends ? "descending" : "ascending";
}

for (const heading of document.querySelectorAll(".sortable thead th")) {
  const button = Object.assign(document.createElement("button"), { textContent: heading.textContent });
  button.addEventListener("click", () => sortBy(heading));
  heading.replaceChildren(button);
}

for (const button of document.querySelectorAll(".copy")) {
  const name = button.textContent;
  button.addEventListener("click", async () => {
    const code = button.parentElement.querySelector("code");
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      // A frame, or a page served without TLS, may not use the clipboard.
      code.closest("details").open = true;
      getSelection().selectAllChildren(code);
      button.textContent = "Selected: now copy";
    }
  });
  button.addEventListener("blur", () => {
    button.textContent = name;
  });
}

for (const button of document.querySelectorAll("[data-open]")) {
  button.addEventListener("click", () => {
    for (const branch of document.querySelectorAll(".tree details details"))
      branch.open = button.dataset.open === "all";
    document.querySelector(".tree details").open = true;
  });
}
