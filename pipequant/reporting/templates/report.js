// One pick, a dataset and a path, drives every text and figure. The address holds it, so that a link, a reload and
// Back all show the same page. A dataset whose name is null stands for all datasets.
const packed = Uint8Array.from(atob(document.getElementById("payload").textContent), (letter) => letter.charCodeAt(0));
const report = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
const datasetPicker = document.getElementById("dataset");
const pathPicker = document.getElementById("path");
const everything = `${(report.datasets.length - 1).toLocaleString("en")} datasets`;
const FACET_WIDTH = 330;
const NARROW = 480;
const ERRORS_ONLY = 1; // Vega warns of each layer that has no rows for the pick

function picked() {
  return { dataset: report.datasets[datasetPicker.selectedIndex], path: report.paths[pathPicker.selectedIndex] };
}

function rowsOf(figure, { dataset, path }, view) {
  figure.parsed ??= JSON.parse(figure.rows);
  const wanted = Object.entries({ dataset: dataset.name, path: path?.name, view });
  return figure.parsed.filter((row) => wanted.every(([column, value]) => !(column in row) || row[column] === value));
}

function formatTooltip(fields, escape) {
  const known = Object.entries(fields).filter(([, value]) => !["null", "undefined", "NaN"].includes(String(value)));
  const cells = known.map(([name, value]) => `<tr><td class="key">${escape(name)}</td><td class="value">${escape(value)}</td></tr>`);
  return `<table>${cells.join("")}</table>`;
}

function embed(element, figure, { rows, room }, title) {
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
  const view = card.querySelector("select")?.value;
  const rows = rowsOf(figure, pick, view);
  const path = "path" in (figure.parsed[0] ?? {}) ? pick.path : undefined;
  card.hidden = rows.length === 0 && !card.querySelector(".needs").textContent;
  const room = chart.parentElement.clientWidth;
  const state = JSON.stringify([room, pick.dataset.name, path?.name, view]);
  if (figure.state === state) return;
  const scope = [view, path && `on ${path.name}`, pick.dataset.scope].filter(Boolean);
  Object.assign(figure, { state, shown: { rows, room, scope } });

  card.querySelector(".scope").textContent = scope.slice(view ? 1 : 0).join(" · ");
  for (const [language, code] of [["python", figure.query], ["sql", figure.sql]]) {
    const query = code?.split(report.pathMark).join(path?.[language]).split(report.viewMark).join(new Map(figure.views).get(view));
    const mean = language === "python" && pick.dataset.name === null ? figure.mean : "";
    card.querySelector(`pre.${language}`)?.replaceChildren(`${pick.dataset[language]}\n${query}${mean}`);
  }
  chart.hidden = rows.length === 0;
  card.querySelector(".needs").hidden = rows.length > 0;
  for (const button of card.querySelectorAll("button")) button.disabled = chart.hidden;
  figure.embedded?.finalize();
  chart.replaceChildren();
  figure.embedded = chart.hidden ? undefined : await embed(chart, figure, figure.shown);
  chart.setAttribute("role", "img");
  chart.setAttribute("aria-label", `${figure.title}, ${scope.join(", ")}`);
}

function uncovered(covers) {
  const named = covers.filter((name) => name !== null).join(", ");
  const others = covers.length < report.datasets.length - 1 ? " For another, make the report with --dataset." : "";
  return named ? `This section covers ${named}: pick one of these at the top.${others}` : "Nothing has a score.";
}

async function drawAll() {
  const pick = picked();
  const { name, scope, bestPath } = pick.dataset;
  document.getElementById("scope").textContent = scope;
  document.querySelector("h1[data-follows]")?.replaceChildren(name ?? everything);
  document.title = `${document.querySelector("h1").textContent} · pipequant`;
  for (const option of pathPicker.options) option.text = option.value + (option.value === bestPath ? " (best)" : "");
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
  for (const [card, itsPick] of cards) await draw(card, itsPick);
}

// One pass at a time, so that a slow pass can't draw over a newer pick.
let drawn = Promise.resolve();
let waiting = 0;
function redraw(afterwards) {
  waiting += 1;
  document.body.ariaBusy = "true";
  drawn = drawn.then(drawAll).then(afterwards).catch(console.error).then(() => {
    waiting -= 1;
    document.body.ariaBusy = String(waiting > 0);
  });
}

async function download(card, format) {
  const figure = report.figures[card.dataset.figure];
  const title = { text: figure.title, subtitle: figure.shown.scope };
  const saved = await embed(document.createElement("div"), figure, figure.shown, title);
  const link = document.createElement("a");
  link.href = await saved.view.toImageURL(format, format === "png" ? 2 : 1);
  link.download = `${card.dataset.name}.${format}`;
  link.click();
  saved.finalize();
}

function select(picker, choices, name) {
  picker.selectedIndex = Math.max(0, choices.findIndex((choice) => choice.name === name));
}

// The section's place is known only once the figures above it are drawn.
function followAddress({ scroll }) {
  const address = new URLSearchParams(location.search);
  select(datasetPicker, report.datasets, address.get("dataset"));
  select(pathPicker, report.paths, address.get("path") ?? picked().dataset.openingPath);
  redraw(() => scroll && document.getElementById(location.hash.slice(1))?.scrollIntoView());
}

function goTo(name, value) {
  const address = new URL(location);
  if (value === null) address.searchParams.delete(name);
  else address.searchParams.set(name, value);
  history.pushState(null, "", address);
  followAddress({ scroll: false });
}

datasetPicker.append(...report.datasets.map((dataset) => new Option(dataset.name ?? `all ${everything}`)));
pathPicker.append(...report.paths.map((path) => new Option(path.name, path.name)));
datasetPicker.addEventListener("change", () => goTo("dataset", picked().dataset.name));
pathPicker.addEventListener("change", () => goTo("path", picked().path.name));
addEventListener("popstate", () => followAddress({ scroll: true }));
addEventListener("resize", () => redraw());
for (const picker of document.querySelectorAll("figure select")) picker.addEventListener("change", () => redraw());
for (const button of document.querySelectorAll("figure button")) {
  button.addEventListener("click", () => download(button.closest("figure"), button.value));
}
for (const card of document.querySelectorAll("[data-board]")) searchable(card, report.boards[card.dataset.board]);
followAddress({ scroll: true });
