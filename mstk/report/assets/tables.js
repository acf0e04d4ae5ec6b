// Sorts a table by the column whose heading is clicked: numbers from the highest, text from A.
"use strict";

for (const table of document.querySelectorAll("table.sortable")) {
  const collator = new Intl.Collator("en", { numeric: true });
  table.tHead.addEventListener("click", (event) => {
    const heading = event.target.closest("th");
    const body = table.tBodies[0];
    const keys = [...body.rows].map((row) => {
      const cell = row.cells[heading.cellIndex];
      const text = (cell.dataset.sort ?? cell.textContent).trim();
      return { row, text, isEmpty: ["", "–", "nan"].includes(text) };
    });
    const isNumeric = keys.every((key) => key.isEmpty || !Number.isNaN(Number(key.text)));
    const before = heading.getAttribute("aria-sort");
    const isAscending = before ? before === "descending" : !isNumeric || !heading.cellIndex;
    const compare = isNumeric ? (a, b) => a - b : collator.compare;
    keys.sort((a, b) => a.isEmpty - b.isEmpty || compare(a.text, b.text) * (isAscending ? 1 : -1));
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", isAscending ? "ascending" : "descending");
    body.append(...keys.map((key) => key.row));
  });
}
