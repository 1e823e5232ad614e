// Makes each column heading a button that sorts its table, and the other way on a second press.
const collator = new Intl.Collator(undefined, { numeric: true });

function compare(one, other, sign) {
  const [a, b] = [one.dataset.number, other.dataset.number];
  if (a !== undefined && b !== undefined) return sign * (a - b);
  // In a column of numbers, cells without one stay at the bottom.
  if (a !== undefined || b !== undefined) return a === undefined ? 1 : -1;
  return sign * collator.compare(one.textContent, other.textContent);
}

for (const heading of document.querySelectorAll("thead th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
  button.addEventListener("click", () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const sibling of heading.parentNode.cells) sibling.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const body = heading.closest("table").tBodies[0];
    const column = heading.cellIndex;
    body.append(...[...body.rows].sort((a, b) => compare(a.cells[column], b.cells[column], sign)));
  });
}
