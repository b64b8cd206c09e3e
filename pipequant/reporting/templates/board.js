// A long table to search and sort. `values` are what it sorts by, and `texts` what it shows, row by row.
function searchable(card, { values, texts }) {
  const PAGE = 15;
  const [search, more] = card.querySelectorAll("input, .more");
  const headings = [...card.querySelectorAll("th")];
  const order = texts.map((_, row) => row);
  const lines = texts.map((cells) => cells.join(" ").toLowerCase());
  let shown = PAGE;

  function show() {
    const words = search.value.toLowerCase().split(/\s+/);
    const found = order.filter((row) => words.every((word) => lines[row].includes(word)));
    const body = card.querySelector("tbody");
    body.replaceChildren();
    for (const row of found.slice(0, shown)) {
      const line = body.insertRow();
      texts[row].forEach((textContent, at) => Object.assign(line.insertCell(), { textContent, className: headings[at].className }));
    }
    more.hidden = found.length <= shown;
    more.textContent = `Show more of the ${found.length.toLocaleString("en")} rows`;
  }

  function sortBy(at) {
    const sign = headings[at].ariaSort === "ascending" ? -1 : 1;
    for (const heading of headings) heading.ariaSort = null;
    headings[at].ariaSort = sign > 0 ? "ascending" : "descending";
    order.sort((first, second) => {
      const [one, other] = [values[first][at], values[second][at]];
      if (one === null || other === null) return (one === null) - (other === null);
      return sign * ((one > other) - (one < other)) || first - second;
    });
    show();
  }

  headings.forEach((heading, at) => heading.querySelector("button").addEventListener("click", () => sortBy(at)));
  search.addEventListener("input", show);
  more.addEventListener("click", () => {
    shown *= 4;
    show();
  });
  show();
}
