// Users' text is only ever read here, with textContent, and never written as HTML.
const FIRST_ROWS = 20, FEWEST_TO_FILTER = 7, LONGEST_NAME = 26;
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
// The number that a cell starts with, or NaN. A date or a name such as 3b is no number.
const figure = (text) => /^[-+]?[\d.,]+(e[-+]\d+)?([%\s]|$)/.test(text) ? parseFloat(text.replaceAll(",", "")) : NaN;
const alphabet = new Intl.Collator(undefined, { numeric: true });
const letters = new Intl.Collator("en", { sensitivity: "base" });

// Whether a name holds some text, whatever the case and the accents of either.
function contains(name, text) {
  for (let start = 0; start + text.length <= name.length; start++) {
    if (letters.compare(name.slice(start, start + text.length), text) === 0) return true;
  }
  return false;
}

// A name may break after an underscore, and a long one anywhere. Figures never break.
for (const cell of document.querySelectorAll("th, td")) {
  const text = cell.textContent;
  if (cell.querySelector(":not(bdi)") || !/[_/]|\.{3}|.{20}/.test(text)) continue;
  cell.classList.add("name");
  cell.classList.toggle("long", text.length > LONGEST_NAME);
  if (cell.childElementCount) continue;
  cell.replaceChildren(...text.split(/(?<=[_/]|,(?=\D)|\.{3})/).flatMap((x, i) => i ? [make("wbr"), x] : x));
}

function sorting(table, rows, redraw) {
  for (const heading of table.querySelectorAll("th")) {
    if (!heading.textContent) continue;
    const button = make("button");
    button.append(...heading.childNodes);
    heading.append(button);
    heading.onclick = () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      const text = (row) => row.cells[heading.cellIndex].textContent;
      // Figures come before words in either direction, so undefined values stay at the end.
      const compare = (a, b) =>
        isNaN(figure(a)) - isNaN(figure(b)) || sign * (figure(a) - figure(b) || alphabet.compare(a, b));
      rows.sort((a, b) => compare(text(a), text(b)));
      for (const other of heading.parentNode.cells) other.ariaSort = null;
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      redraw();
    };
  }
}

for (const holder of document.querySelectorAll(".list, .sorts")) {
  const table = holder.querySelector("table"), body = table.tBodies[0], rows = [...body.rows];
  const names = new Map(rows.map((row) => [
    row, [...row.cells].slice(0, holder.dataset.names).map((x) => x.textContent.normalize()),
  ]));
  const hint = `Find a ${holder.matches(".checks") ? "check" : holder.matches(".groups") ? "group" : table.rows[0]?.cells[0].textContent}`;
  const input = make("input", { type: "search", placeholder: hint, ariaLabel: hint });
  const count = make("output"), all = make("button", { className: "all" });
  let limit = rows.length > 3 * FIRST_ROWS ? FIRST_ROWS : Infinity;

  const redraw = () => {
    const wanted = input.value.trim().normalize();
    const found = rows.filter((row) => names.get(row).some((name) => contains(name, wanted)));
    // Whoever types 60 wants that class before 160 and 600.
    const exact = (row) => Boolean(wanted) && names.get(row).some((name) => letters.compare(name, wanted) === 0);
    found.sort((a, b) => exact(b) - exact(a));
    found.forEach((row, i) => row.classList.toggle("beyond", i >= limit));
    body.replaceChildren(...found);
    count.textContent = wanted && `${found.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
    all.textContent = `Show all ${found.length.toLocaleString("en")}`;
    all.hidden = found.length <= limit;
  };
  input.oninput = redraw;
  all.onclick = () => {
    // The button goes away, so the first new row takes its focus.
    const next = body.rows[limit];
    limit = Infinity;
    redraw();
    next.tabIndex = -1;
    next.focus();
  };
  sorting(table, rows, redraw);
  if (holder.matches(".list") && rows.length >= FEWEST_TO_FILTER) {
    const search = make("search");
    search.append(input, count);
    table.parentNode.before(search);
    table.parentNode.after(all);
  }
  redraw();
}
