// Draws each figure from the rows of the picked dataset and path. A dataset of null is the mean over all.
const packed = Uint8Array.from(atob(document.getElementById("payload").textContent), (each) => each.charCodeAt(0));
const report = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
const datasetPicker = document.getElementById("dataset");
const pathPicker = document.getElementById("path");
const bestPaths = new Map(report.bestPaths);
const datasetCount = report.datasets.length - 1;
const FACET_WIDTH = 330;
const ERRORS_ONLY = 1; // Vega warns of each layer that has no rows for the pick

function nameOf(dataset, count) {
  return dataset ?? `mean of ${count.toLocaleString("en")} datasets`;
}

async function draw(card, pick) {
  const figure = report.figures[card.dataset.figure];
  const chart = card.querySelector(".chart");
  figure.parsed ??= JSON.parse(figure.rows);
  const keys = Object.keys(pick).filter((key) => key in (figure.parsed[0] ?? {}));
  const state = JSON.stringify([chart.parentElement.clientWidth, keys.map((key) => pick[key])]);
  if (figure.state === state) return;
  figure.state = state;

  const rows = figure.parsed.filter((row) => keys.every((key) => row[key] === pick[key]));
  chart.hidden = rows.length === 0;
  card.querySelector(".needs").hidden = rows.length > 0;
  card.querySelector(".on-path")?.replaceChildren(`on ${pick.path}`);
  if (chart.hidden) return;

  const width = Math.min(Math.max(figure.leastWidth, chart.parentElement.clientWidth), figure.mostWidth);
  const size = figure.spec.facet ? { columns: Math.max(1, Math.floor(width / FACET_WIDTH)) } : { width };
  const fitted = figure.spec.facet ? {} : { autosize: { type: "fit-x", contains: "padding" } };
  const spec = { ...figure.spec, ...size, datasets: { ...figure.spec.datasets, rows: structuredClone(rows) } };
  figure.embedded?.finalize();
  figure.embedded = await vegaEmbed(chart, spec, {
    actions: false,
    renderer: "svg",
    logLevel: ERRORS_ONLY,
    patch: (compiled) => {
      compiled.config.legend.layout = { anchor: "end" }; // on a phone, a legend then runs on above the labels
      return { ...compiled, ...fitted };
    },
  });
}

async function drawAll() {
  const picked = report.datasets[datasetPicker.selectedIndex];
  const path = report.paths[pathPicker.selectedIndex];
  for (const section of document.querySelectorAll("section")) {
    const covers = report.covers[section.id];
    const dataset = !covers || covers.includes(picked) ? picked : covers[0];
    if (covers && datasetCount > 0) explainCover(section, covers, dataset);
    for (const group of section.querySelectorAll("[data-covered]")) {
      group.hidden = covers[group.dataset.covered] !== dataset;
    }
    for (const card of section.querySelectorAll(".blocks:not([hidden]) > figure")) {
      await draw(card, { dataset, path });
    }
  }
}

function explainCover(section, covers, dataset) {
  const named = covers.filter((each) => each !== null);
  const line = section.querySelector(".showing");
  line.hidden = false;
  line.textContent = `Showing ${dataset === null ? "the " : ""}${nameOf(dataset, named.length)}.`;
  if (named.length < datasetCount) {
    line.textContent += ` This section covers ${named.join(", ")}. For another dataset, make the report with --dataset.`;
  }
}

// One pass at a time, so that a slow pass can't draw over a newer pick.
let drawn = Promise.resolve();
let waiting = 0;
function redraw() {
  waiting += 1;
  document.body.ariaBusy = "true";
  drawn = drawn.then(drawAll).catch(console.error).then(() => {
    waiting -= 1;
    document.body.ariaBusy = String(waiting > 0);
  });
}

async function download(card, format) {
  const { view } = report.figures[card.dataset.figure].embedded;
  const link = document.createElement("a");
  link.href = await view.toImageURL(format, format === "png" ? 2 : 1);
  link.download = `${card.dataset.name}.${format}`;
  link.click();
}

function pickBestPath() {
  const best = report.paths.indexOf(bestPaths.get(report.datasets[datasetPicker.selectedIndex]));
  if (best >= 0) pathPicker.selectedIndex = best;
}

datasetPicker.append(...report.datasets.map((each) => new Option(nameOf(each, datasetCount))));
pathPicker.append(...report.paths.map((each) => new Option(each)));
let pathChosen = false;
datasetPicker.addEventListener("change", () => {
  if (!pathChosen) pickBestPath();
  redraw();
});
pathPicker.addEventListener("change", () => {
  pathChosen = true;
  redraw();
});
addEventListener("resize", redraw);
for (const button of document.querySelectorAll("figure button")) {
  button.addEventListener("click", () => download(button.closest("figure"), button.value));
}
redraw();
