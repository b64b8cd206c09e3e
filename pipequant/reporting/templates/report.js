// One pick, a dataset and a path, drives every text and figure, and stands in the address.
// A dataset whose name is null is the mean over all.
const packed = Uint8Array.from(atob(document.getElementById("payload").textContent), (each) => each.charCodeAt(0));
const report = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
const datasetPicker = document.getElementById("dataset");
const pathPicker = document.getElementById("path");
const everything = `${(report.datasets.length - 1).toLocaleString("en")} datasets`;
const FACET_WIDTH = 330;
const NARROW = 480;
const SAVED_WIDTH = 640;
const ERRORS_ONLY = 1; // Vega warns of each layer that has no rows for the pick

function picked() {
  return { dataset: report.datasets[datasetPicker.selectedIndex], path: report.paths[pathPicker.selectedIndex] };
}

function rowsOf(figure, { dataset, path }) {
  figure.parsed ??= JSON.parse(figure.rows);
  return figure.parsed.filter(
    (row) => (!("dataset" in row) || row.dataset === dataset.name) && (!("path" in row) || row.path === path?.name),
  );
}

function formatTooltip(fields, escape) {
  const known = Object.entries(fields).filter(([, value]) => !["null", "undefined", "NaN"].includes(String(value)));
  const cells = known.map(([name, value]) => `<tr><td class="key">${escape(name)}</td><td class="value">${escape(value)}</td></tr>`);
  return `<table>${cells.join("")}</table>`;
}

function embed(element, figure, rows, room, title) {
  const width = Math.min(Math.max(figure.leastWidth, room), figure.mostWidth);
  const size = figure.spec.facet ? { columns: Math.max(1, Math.floor(width / FACET_WIDTH)) } : { width };
  const fitted = figure.spec.facet ? {} : { autosize: { type: "fit-x", contains: "padding" } };
  const wrapped = new Map(width < NARROW ? figure.narrowLabels : figure.wideLabels);
  rows = rows.map((row) => ({ ...row, label: wrapped.get(row.label) ?? row.label }));
  if (wrapped.size) {
    const lines = Math.max(...rows.map((row) => row.label.split("\n").length));
    size.height = { ...figure.spec.height, step: Math.max(figure.spec.height.step, report.lineHeight * (lines + 1)) };
  }
  return vegaEmbed(element, { ...figure.spec, ...size, title, datasets: { ...figure.spec.datasets, rows } }, {
    actions: false,
    renderer: "svg",
    logLevel: ERRORS_ONLY,
    tooltip: { formatTooltip },
    patch: (compiled) => {
      compiled.config.legend.layout = { anchor: "end" }; // on a phone, a legend then runs on above the labels
      return { ...compiled, ...fitted };
    },
  });
}

async function draw(card, pick) {
  const figure = report.figures[card.dataset.figure];
  const chart = card.querySelector(".chart");
  const rows = rowsOf(figure, pick);
  const path = "path" in (figure.parsed[0] ?? {}) ? pick.path : undefined;
  const state = JSON.stringify([chart.parentElement.clientWidth, pick.dataset.name, path?.name]);
  if (figure.state === state) return;
  const scope = [...(path ? [`on ${path.name}`] : []), pick.dataset.scope];
  Object.assign(figure, { state, shown: { rows, scope } });

  card.querySelector(".scope").textContent = scope.join(" · ");
  for (const [language, code] of [["python", figure.query], ["sql", figure.sql]]) {
    const query = code?.split(report.pathMark).join(path?.[language]);
    const mean = language === "python" && pick.dataset.name === null ? figure.mean : "";
    card.querySelector(`pre.${language}`)?.replaceChildren(`${pick.dataset[language]}\n${query}${mean}`);
  }
  chart.hidden = rows.length === 0;
  card.querySelector(".needs").hidden = rows.length > 0;
  for (const button of card.querySelectorAll("button")) button.disabled = chart.hidden;
  figure.embedded?.finalize();
  chart.replaceChildren();
  figure.embedded = chart.hidden ? undefined : await embed(chart, figure, rows, chart.parentElement.clientWidth);
  chart.setAttribute("role", "img");
  chart.setAttribute("aria-label", `${figure.title}, ${scope.join(", ")}`);
}

function pathSentence(pick) {
  const card = document.querySelector("[data-name=ec_hyperparameters]");
  const [top] = card ? rowsOf(report.figures[card.dataset.figure], pick) : [];
  if (!top?.ec || !document.querySelector("[data-name=best_paths]")) return "";
  const doubt = "noise_floor" in top && top.standing !== "matters" ? `, which is ${top.standing}` : "";
  return `On the path ${pick.path.name}, the setting with the largest effect is ${top.label} (${+top.ec.toPrecision(3)}${doubt}).`;
}

function uncovered(covers) {
  const named = covers.filter((each) => each !== null).join(", ");
  const others = covers.length < report.datasets.length - 1 ? " For another, make the report with --dataset." : "";
  return named ? `This section covers ${named}: pick one of these at the top.${others}` : "Nothing has a score.";
}

async function drawAll() {
  const pick = picked();
  const { name, scope } = pick.dataset;
  document.getElementById("scope").textContent = scope;
  document.querySelector("h1[data-follows]")?.replaceChildren(name ?? everything);
  document.title = `${document.querySelector("h1").textContent} · pipequant`;
  for (const each of document.querySelectorAll(".on-path")) each.textContent = pathSentence(pick);
  const cards = [];
  for (const section of document.querySelectorAll("section")) {
    const covers = report.covers[section.id];
    const isCovered = !covers || covers.includes(name);
    Object.assign(section.querySelector(".uncovered"), { hidden: isCovered, textContent: isCovered ? "" : uncovered(covers) });
    for (const group of section.querySelectorAll(".blocks")) {
      const own = group.dataset.dataset;
      group.hidden = !isCovered || (own !== undefined && Number(own) !== datasetPicker.selectedIndex);
    }
    const dataset = covers && name === null ? { name, ...report.detailed } : pick.dataset;
    for (const card of section.querySelectorAll(".blocks:not([hidden]) > figure")) cards.push([card, { ...pick, dataset }]);
  }
  for (const each of cards) await draw(...each);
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
  const figure = report.figures[card.dataset.figure];
  const title = { text: figure.title, subtitle: figure.shown.scope };
  const saved = await embed(document.createElement("div"), figure, figure.shown.rows, SAVED_WIDTH, title);
  const link = document.createElement("a");
  link.href = await saved.view.toImageURL(format, format === "png" ? 2 : 1);
  link.download = `${card.dataset.name}.${format}`;
  link.click();
  saved.finalize();
}

function select(picker, choices, name) {
  const index = choices.findIndex((each) => each.name === name);
  if (index >= 0) picker.selectedIndex = index;
  return index >= 0;
}

function change() {
  if (!pathChosen) select(pathPicker, report.paths, picked().dataset.bestPath);
  const { dataset, path } = picked();
  const chosen = Object.entries({ dataset: report.datasets.length > 1 && dataset.name, path: pathChosen && path.name });
  history.replaceState(null, "", `?${new URLSearchParams(chosen.filter(([, value]) => value))}${location.hash}`);
  redraw();
}

datasetPicker.append(...report.datasets.map((each) => new Option(each.name ?? `mean of ${everything}`)));
pathPicker.append(...report.paths.map((each) => new Option(each.name)));
const address = new URLSearchParams(location.search);
select(datasetPicker, report.datasets, address.get("dataset"));
let pathChosen = select(pathPicker, report.paths, address.get("path"));
if (!pathChosen) select(pathPicker, report.paths, picked().dataset.bestPath);
datasetPicker.addEventListener("change", change);
pathPicker.addEventListener("change", () => {
  pathChosen = true;
  change();
});
addEventListener("resize", redraw);
for (const button of document.querySelectorAll("figure button")) {
  button.addEventListener("click", () => download(button.closest("figure"), button.value));
}
redraw();
