// The overview's charts. Each refresh brings running totals, and the history is kept here.

const WINDOW_S = 60;

const charts = document.getElementById("charts");
const format = new Intl.NumberFormat("en", { maximumFractionDigits: 1 }).format;

const measures = {
  turns: (now, before) => (now.turns - before.turns) / (now.at - before.at),
  depth: (now) => now.depth,
  sync: (now, before) => (1000 * (now.sync - before.sync)) / (now.commits - before.commits || 1),
};

let samples = [];

function draw(figure) {
  const measure = measures[figure.dataset.chart];
  const end = samples.at(-1).at;
  const xs = samples.slice(1).map(({ at }) => 100 - (100 * (end - at)) / WINDOW_S);
  const values = samples.slice(1).map((sample, index) => measure(sample, samples[index]));
  const peak = Math.max(...values);
  const line = values.map((value, index) => `${xs[index]},${100 - (100 * value) / (peak || 1)}`);
  figure.querySelector("polyline").setAttribute("points", line.join(" "));
  figure.querySelector("polygon").setAttribute("points", `${xs[0]},100 ${line.join(" ")} 100,100`);
  figure.querySelector("strong").textContent = format(values.at(-1));
  figure.querySelector(".peak").textContent = format(peak);
}

function update() {
  const fields = Object.entries(document.querySelector("#sample data").dataset);
  const sample = Object.fromEntries(fields.map(([name, text]) => [name, Number(text)]));
  // Smaller totals are those of a server that has started again.
  const counts = ({ at, commits }) => at < sample.at && at > sample.at - WINDOW_S && commits <= sample.commits;
  samples = [...samples.filter(counts), sample];
  if (samples.length > 1) charts.querySelectorAll("[data-chart]").forEach(draw);
}

charts.hidden = false;
addEventListener("refreshed", update);
update();
